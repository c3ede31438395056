"""How fast this machine prepares, trains, scores and encodes, from a few videos and batches."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import median
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback

from data_modules.cache.preparation import MAX_WORKERS, Preparation, RequiredEntries
from data_modules.catalog.records import DEV, TRAIN, Record
from data_modules.cores import usable_cores
from data_modules.datamodule import AntiSpoofingData
from data_modules.storage.files import is_image
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.runs.identity import HARDWARE
from lightning_fas.training.ranks import in_lockstep, on_main, world_size
from lightning_fas.training.trainers import new_trainer

SAMPLE = 2
"""Videos to time of each kind."""
SECONDS, MOST_BATCHES = 2.0, 12
"""About how long batches are timed for."""
SLOW_BATCH = 10.0
"""A batch that takes longer is not run whole."""

Kind = tuple[str, bool]
"""A dataset's videos, or its stills. Those of one kind cost about the same."""


def kind_of(record: Record) -> Kind:
    return record.dataset, is_image(record.path) and not record.frames


def by_kind(records: Iterable[Record]) -> dict[Kind, list[Record]]:
    kinds: dict[Kind, list[Record]] = {}
    for record in records:
        kinds.setdefault(kind_of(record), []).append(record)
    return kinds


def spread_sample(records: Sequence[Record]) -> Sequence[Record]:
    return records[:: math.ceil(len(records) / SAMPLE)]


@contextmanager
def unlogged() -> Iterator[None]:
    """Progress and warnings about a sample would mislead."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(before)


def preparation_seconds(
    preparation: Preparation, pending: RequiredEntries, workers: int | None
) -> float:
    """For all that is `pending`. The timed videos stay cached."""

    def mean_seconds(records: Sequence[Record]) -> float:
        start = time.monotonic()
        preparation.prepare({record: pending[record] for record in records}, workers=0)
        return (time.monotonic() - start) / len(records)

    (first, *rest), threads = pending, torch.get_num_threads()
    torch.set_num_threads(1)  # As in a worker.
    try:
        seconds = mean_seconds([first])  # This one also loads the detector.
        seconds += sum(mean_seconds(spread_sample(rs)) * len(rs) for rs in by_kind(rest).values())
    finally:
        torch.set_num_threads(threads)
    return seconds / min(usable_cores(), MAX_WORKERS if workers is None else workers or 1)


def item_seconds(
    module: AntiSpoofingModule,
    sample: AntiSpoofingData,
    trainer: Mapping[str, Any],
    split: str,
    batches: float,
) -> float:
    """To train on one item, or for DEV to score one, in a loop of so many `batches`.

    Training changes the module's weights.
    """
    least = 2 * world_size()
    small = sample.copy_with(batch_size=least, num_workers=0)
    rough = _batch_seconds(module, small, trainer, split, 2) / least
    if (whole := rough * sample.batch_size) > SLOW_BATCH:
        return rough
    # A small batch overstates the cost, so whole ones are timed where that is quick.
    count = 1 + math.ceil(min(SECONDS / whole + (whole < SECONDS), MOST_BATCHES, batches))
    return _batch_seconds(module, sample, trainer, split, count) / sample.batch_size


def _batch_seconds(
    module: AntiSpoofingModule,
    sample: AntiSpoofingData,
    settings: Mapping[str, Any],
    split: str,
    count: int,
) -> float:
    """The median of `count` batches, without the first."""
    times = []

    def note(trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.strategy.root_device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.monotonic())

    stopwatch = LambdaCallback(on_train_batch_end=note, on_validation_batch_end=note)
    options = {key: settings[key] for key in (*HARDWARE, "precision")}
    options |= {"max_steps": count, "enable_progress_bar": False}
    repeated = sample.videos[TRAIN] * (count * sample.batch_size if split == DEV else 1)
    data = sample.copy_with(videos=sample.videos | {DEV: repeated}, epoch_steps=count)
    with in_lockstep():
        if split == DEV:
            options |= {"precision": "32-true", "limit_val_batches": count}
            new_trainer(options, "", [stopwatch]).validate(module, data, verbose=False)
        else:
            new_trainer(options | {"limit_val_batches": 0}, "", [stopwatch]).fit(module, data)
    return on_main(lambda: median(np.diff(times).tolist()))
