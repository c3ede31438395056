"""Bringing together what the batches and the ranks computed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from data_modules.cache.store import Video
from data_modules.storage.csv_files import column_key
from data_modules.transforms.views import Batch
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.evaluation.score_files import KNOWN, ScoreFile


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        parts = [torch.empty_like(values) for _ in range(distributed.get_world_size())]
        distributed.all_gather(parts, values)
        return torch.cat(parts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        total = gradient.contiguous().clone()
        distributed.all_reduce(total)
        return total.chunk(distributed.get_world_size())[distributed.get_rank()]


def whole_batch(values: Tensor) -> Tensor:
    """(B, ...) `values` from every rank, with gradients, for losses that compare samples."""
    several = distributed.is_available() and distributed.is_initialized()
    return _Gather.apply(values.contiguous()) if several else values


def valid_steps(batch: Batch, values: Tensor) -> Tensor:
    """The (B, T) mask that leaves out the padding in a batch of windows' (B, T, ...) `values`."""
    return torch.arange(values.shape[1], device=values.device) < batch["length"][:, None]


def without_padding(batch: Batch, values: Tensor) -> Tensor:
    """One row for each crop or segment, from (B, K) `values` or from windows' (B, T, K)."""
    return values[valid_steps(batch, values)] if "length" in batch else values


class VideoRows(Metric):
    """Collects one row of values for each crop or segment, and returns them by video."""

    full_state_update = False
    places: list[Tensor]
    rows: list[Tensor]

    def __init__(self) -> None:
        super().__init__(compute_with_cache=False)
        self.add_state("places", [], dist_reduce_fx="cat")
        self.add_state("rows", [], dist_reduce_fx="cat")

    def update(self, batch: Batch, rows: Tensor) -> None:
        """`rows` is (B, K), or (B, T, K) for a batch of windows."""
        places = torch.stack([batch["video"], batch["position"]], dim=1)
        if "length" in batch:
            places = places[:, None].repeat(1, rows.shape[1], 1)
            places[..., 1] += torch.arange(rows.shape[1], device=rows.device)
        self.places.append(without_padding(batch, places))
        self.rows.append(without_padding(batch, rows))

    def compute(self) -> list[tuple[int, np.ndarray]]:
        """Each video's number and rows, without the repeats that even out the ranks."""
        places, rows = (dim_zero_cat(state).cpu().numpy() for state in (self.places, self.rows))
        places, first = np.unique(places, axis=0, return_index=True)
        videos, starts = np.unique(places[:, 0], return_index=True)
        return list(zip(videos, np.split(rows[first], starts[1:]), strict=True))


def video_mean(rows: np.ndarray) -> np.ndarray:
    """A video's values: the mean over its crops or segments."""
    return rows.mean(axis=0, dtype=np.float64)


@dataclass(frozen=True)
class VideoScores:
    """A split's videos and their scores. A video that could not be used scores NaN."""

    videos: Sequence[Video]
    parts: dict[str, Scores]
    """The model's scores, under "", and those of each of its parts."""
    items: Mapping[Video, np.ndarray]
    """The logit of each crop or segment of the videos that were scored."""

    @classmethod
    def of(
        cls, videos: Sequence[Video], rows: Mapping[Video, np.ndarray], names: Sequence[str]
    ) -> "VideoScores":
        """Videos that a loop with a limit on its batches did not reach are left out."""
        means = {video: video_mean(own) for video, own in rows.items()}
        videos = [video for video in videos if video in means or not video.count]
        missing = np.full(len(names), np.nan)
        values = np.array([means.get(video, missing) for video in videos]).reshape(-1, len(names))
        is_live = np.array([video.record.is_live for video in videos], dtype=bool)
        types = np.array([video.record.attack_type for video in videos], dtype=str)
        parts = {name: Scores(values[:, k], is_live, types) for k, name in enumerate(names)}
        return cls(videos, parts, {video: own[:, 0] for video, own in rows.items()})

    def score_file(self, simulated: bool = False) -> ScoreFile:
        rows = []
        for video, score in zip(self.videos, self.parts[""].values.tolist(), strict=True):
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
