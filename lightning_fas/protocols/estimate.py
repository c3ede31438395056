"""How long a grid will take, from a few timed videos and steps."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from pytorch_lightning import Callback

from data_modules.cache.preparation import Preparation, RequiredEntries
from data_modules.cache.store import Video
from data_modules.cores import usable_cores
from data_modules.datamodule import AntiSpoofingData
from data_modules.storage.files import is_image
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.training.experiment import Experiment
from lightning_fas.training.ranks import in_lockstep, on_main, world_size
from lightning_fas.training.scoring import require_same_videos
from lightning_fas.training.trainers import HARDWARE, new_trainer

SAMPLE = 4
TYPICAL_SEGMENTS = 4
FORWARD_SHARE = 1 / 3
LIGHTNING_EPOCHS = 1000
"""Lightning's limit when neither steps nor epochs are set."""


def preparation_seconds(required: RequiredEntries, preparation: Preparation) -> tuple[int, float]:
    """How many videos the cache lacks, and how long they will take. The sample stays cached."""
    jobs = preparation.pending(required)
    sample = jobs[:: max(1, len(jobs) // SAMPLE)][:SAMPLE]
    start = time.monotonic()
    preparation.prepare({video.record: required[video.record] for video, _ in sample}, workers=0)
    each = (time.monotonic() - start) / max(1, len(sample))
    return len(jobs), each * len(jobs) / usable_cores()


def most_steps(experiment: Experiment) -> float:
    """The cost of a stage that does not stop early, in training steps, validation included."""
    trainer, data = experiment.settings["trainer"], experiment.data
    epoch = data.steps_per_epoch(len(data.splits.train))
    limits = [trainer["max_steps"]] if trainer["max_steps"] >= 0 else []
    if (trainer["max_epochs"] or 0) > 0 or not limits:
        limits.append((max(0, trainer["max_epochs"] or 0) or LIGHTNING_EPOCHS) * epoch)
    per_video = getattr(data.inputs.product, "frames", TYPICAL_SEGMENTS)
    items = sum(1 if is_image(record.path) else per_video for record in data.splits.dev)
    return min(limits) * (1 + FORWARD_SHARE * items / data.batch_size / epoch)


def step_seconds(module: AntiSpoofingModule, experiment: Experiment) -> float:
    """The time of one of `module`'s training steps. This changes its weights."""
    train = experiment.data.splits.train
    data = experiment.data.copy_with(num_workers=0)
    data.set_inputs(module.inputs)
    sample = train[:: max(1, len(train) // SAMPLE)]
    required = {record: data.products(record, training=True) for record in sample}
    videos = [video for video in data.preparation.prepare(required, 0).values() if video.count]
    require_same_videos(videos)
    if not videos:
        return 0.0
    trainer = experiment.settings["trainer"]
    least = 2 * world_size()
    seconds = _time_step(module, data, videos, least, trainer) * data.batch_size / least
    if seconds < 10:  # A small batch overstates the cost, so time a whole one where that is quick.
        seconds = _time_step(module, data, videos, data.batch_size, trainer)
    return seconds


class _Stopwatch(Callback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_train_batch_end(self, *_: Any) -> None:
        self.times.append(time.monotonic())


def _time_step(
    module: AntiSpoofingModule,
    data: AntiSpoofingData,
    videos: Sequence[Video],
    batch_size: int,
    trainer: Mapping[str, Any],
) -> float:
    stopwatch = _Stopwatch()
    settings = {key: trainer[key] for key in (*HARDWARE, "precision")}
    settings |= {"max_steps": 2, "limit_val_batches": 0, "enable_progress_bar": False}
    with in_lockstep():
        sample = data.copy_with(train=list(videos), dev=list(videos), batch_size=batch_size)
        new_trainer(settings, "", [stopwatch]).fit(module.for_speed(), sample)
    return on_main(lambda: stopwatch.times[1] - stopwatch.times[0])


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{max(1, round(seconds / 60))} min"
