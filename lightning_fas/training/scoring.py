"""Scoring videos, and turning the scores into score files."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pytorch_lightning import LightningModule
from torch import Tensor

from data_modules.cache.store import Video
from data_modules.catalog.records import SPLITS
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.loading.loaders import VideoLoaders
from data_modules.storage.csv_files import column_key
from data_modules.storage.digests import digest_of
from data_modules.transforms.views import Batch
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.evaluation.score_files import KNOWN, ScoreFile
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.gathering import VideoRows, video_mean
from lightning_fas.training.ranks import in_lockstep, require_same
from lightning_fas.training.trainers import scoring_trainer


class _Pass(LightningModule):
    def __init__(self, model: AntiSpoofingModule, method: Callable[[Batch], Tensor]) -> None:
        super().__init__()
        self.model, self.method = model, method
        self.rows = VideoRows()
        self.by_video: list[np.ndarray] = []

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.rows.update(batch, self.method(batch))

    def on_test_epoch_end(self) -> None:
        self.by_video = self.rows.drain()


def prepare_on_all(data: AntiSpoofingData, names: tuple[str, ...] = SPLITS) -> None:
    data.prepare(names)
    require_same_videos(video for name in names for video in data.videos[name])


def require_same_videos(videos: Iterable[Video]) -> None:
    """Ranks refer to an item by its position, so each must have prepared the very same."""
    items = [(video.digest, video.count) for video in videos]
    require_same(digest_of(items), "the videos that they can read")


def run_over(
    model: AntiSpoofingModule,
    method: Callable[[Batch], Tensor],
    data: VideoLoaders,
    videos: Sequence[Video],
    trainer: Mapping[str, Any],
    title: str,
) -> dict[Video, np.ndarray]:
    """Each usable video's (items, K) rows from `method`, the model's `score` or `embed`."""
    usable = [video for video in videos if video.count]
    if not usable:
        return {}
    module = _Pass(model.for_speed(), method).eval()
    with in_lockstep():
        scoring_trainer(trainer, title).test(module, data.copy_with(test=usable), verbose=False)
    return dict(zip(usable, module.by_video, strict=True))


def score_videos(
    model: AntiSpoofingModule,
    data: VideoLoaders,
    videos: Sequence[Video],
    trainer: Mapping[str, Any],
    split: str,
) -> dict[str, Scores]:
    """The model's scores, under "", and those of its parts. An unusable video scores NaN."""
    names = ("", *model.part_names)
    rows = run_over(model, model.score, data, videos, trainer, f"Scoring {split}")
    values = np.full((len(videos), len(names)), np.nan)
    for index, video in enumerate(videos):
        if video in rows:
            values[index] = video_mean(rows[video])
            if not np.isfinite(values[index]).all():
                raise InputError(f"The model gives no finite score for {video.record}.")
    is_live = np.array([video.record.is_live for video in videos], dtype=bool)
    types = np.array([video.record.attack_type for video in videos], dtype=str)
    return {name: Scores(values[:, k], is_live, types) for k, name in enumerate(names)}


def score_file(videos: Sequence[Video], scores: Scores, simulated: bool) -> ScoreFile:
    rows = []
    for video, score in zip(videos, scores.values.tolist(), strict=True):
        record = video.record
        row = {
            "claimed_id": record.subject,
            "test_label": record.path,
            "is_bonafide": record.is_live,
            "attack_type": record.attack_type,
            "score": score,
            "dataset": record.dataset,
            "reason": video.reason,
            **({"simulated": True} if simulated else {}),
        }
        rows.append(row | {_passed_name(name): value for name, value in record.extra.items()})
    return ScoreFile(rows)


def _passed_name(column: str) -> str:
    """A manifest's column must not take the place of one of ours."""
    return f"manifest_{column}" if column_key(column) in KNOWN else column
