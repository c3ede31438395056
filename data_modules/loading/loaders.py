"""Videos to DataLoaders: what the DataModules over media and over features share."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from data_modules.cache.store import Video
from data_modules.cores import usable_cores
from data_modules.loading.samplers import BalancedSampler, Draw, every_item
from data_modules.media.products import Item

MIN_EPOCH_STEPS = 50


class Reader(Protocol):
    def __call__(self, video: Video, position: int, seed: int) -> Item: ...


class Samples(Dataset[dict[str, Any]]):
    """Items with their `label` (1 is live), `domain`, and the `video` and `position` they are of.

    With a `window`, an item is that many consecutive ones, zero-padded, and their `length`.
    """

    def __init__(self, videos: Sequence[Video], read: Reader, window: int | None) -> None:
        self.videos, self.read, self.window = videos, read, window
        names = dict.fromkeys(video.record.dataset for video in videos)
        self.domains = {name: number for number, name in enumerate(names)}
        self.positions = [range(0, video.count, window or 1) for video in videos]

    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        video = self.videos[draw.video]
        stop = min(draw.position + (self.window or 1), video.count)
        items = [self.read(video, position, draw.seed) for position in range(draw.position, stop)]
        return {
            **(stack_window(items, self.window) if self.window else items[0]),
            "label": np.float32(video.record.is_live),
            "domain": self.domains[video.record.dataset],
            "video": draw.video,
            "position": draw.position,
        }


def stack_window(items: Sequence[Item], window: int) -> Item:
    blank = {name: np.zeros_like(array) for name, array in items[0].items()}
    padded = [*items, *[blank] * (window - len(items))]
    stacked = {name: np.stack([item[name] for item in padded]) for name in blank}
    return {**stacked, "length": np.array(len(items))}


class VideoLoaders(LightningDataModule):
    """Balanced batches of `train`, and every item of `dev` and `test`."""

    def __init__(self, batch_size: int, epoch_steps: int | None, num_workers: int | None) -> None:
        super().__init__()
        self.batch_size, self.epoch_steps, self.num_workers = batch_size, epoch_steps, num_workers
        self.train: list[Video] = []
        self.dev: list[Video] = []
        self.test: list[Video] = []
        self.window: int | None = None
        self.seed = self.first_epoch = 0

    def reader(self, training: bool) -> Reader:
        raise NotImplementedError

    def copy_with(self, **changes: Any) -> Self:
        """A copy with other videos or settings, for one stage or one scoring pass."""
        other = copy(self)
        vars(other).update(changes, trainer=None)
        return other

    def steps_per_epoch(self, videos: int) -> int:
        return self.epoch_steps or max(MIN_EPOCH_STEPS, math.ceil(videos / self.batch_size))

    def train_dataloader(self) -> DataLoader[Any]:
        samples = Samples(self.train, self.reader(training=True), self.window)
        rank, world_size = self._place()
        share = math.ceil(self.batch_size / world_size)
        queues = [(video.record.dataset, video.record.label) for video in self.train]
        steps = self.steps_per_epoch(len(self.train))
        sampler = BalancedSampler(
            queues, samples.positions, steps, share, self.seed, rank, world_size
        )
        # Workers start fetching before Lightning tells a resumed sampler its epoch.
        sampler.set_epoch(self.first_epoch)
        return self._loader(samples, sampler, share)

    def val_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader(self.dev)

    def test_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader(self.test)

    def _scoring_loader(self, videos: Sequence[Video]) -> DataLoader[Any]:
        samples = Samples(videos, self.reader(training=False), self.window)
        rank, world_size = self._place()
        draws = every_item(samples.positions, rank, world_size)
        return self._loader(samples, draws, math.ceil(self.batch_size / world_size))

    def _place(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _loader(self, samples: Samples, sampler: Any, batch_size: int) -> DataLoader[Any]:
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        workers = self.num_workers
        if workers is None:  # On a CPU, workers would only take cores from the model.
            workers = min(8, usable_cores()) if on_gpu else 0
        return DataLoader(
            dataset=samples,
            batch_size=batch_size,
            sampler=sampler,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=on_gpu,
            generator=torch.Generator(),  # Leaves the global random stream alone.
        )


Features = Mapping[Video, np.ndarray]
"""Each video's (segments, D) float32 rows."""


@dataclass(frozen=True)
class _FeatureReader:
    features: Features

    def __call__(self, video: Video, position: int, seed: int) -> Item:
        return {"features": self.features[video][position]}


class FeatureData(VideoLoaders):
    """Windows of `features` (B, T, D), with the dev set and batch settings of `like`."""

    def __init__(self, features: Features, train: Sequence[Video], like: VideoLoaders) -> None:
        super().__init__(like.batch_size, like.epoch_steps, num_workers=0)
        self.features, self.train, self.dev, self.window = (
            features,
            list(train),
            like.dev,
            like.window,
        )

    def reader(self, training: bool) -> Reader:
        return _FeatureReader(self.features)
