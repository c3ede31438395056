"""Items to batches: read from the cache in a loader worker, or taken from memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from data_modules.cache.store import Cache, Video
from data_modules.cores import usable_cores
from data_modules.depth.folder import DepthFolder
from data_modules.depth.maps import DepthMaps
from data_modules.loading.samplers import Draw, Draws
from data_modules.media.products import Item, Product
from data_modules.transforms.augmentation import add_camera_effects
from data_modules.transforms.simulation import Simulation
from data_modules.transforms.views import Batch

MOST_WORKERS = 8

Reader = Callable[[Video, int, int], Item]
"""Takes a video, the position of an item in it, and a seed."""


@dataclass(frozen=True)
class CacheReader:
    """Reads `product`. Training adds its depth target, and camera effects with some probability."""

    cache: Cache
    product: Product
    depth: DepthMaps | None = None
    camera: float = 0.0
    depth_folder: DepthFolder | None = None
    simulation: Simulation | None = None

    def __call__(self, video: Video, position: int, seed: int) -> Item:
        item = add_camera_effects(self.cache.read(video, self.product, position), self.camera, seed)
        if self.simulation:
            item = self.simulation(item, seed)
        if self.depth and video.record.is_live:
            item |= (self.depth_folder or self.cache).read(video, self.depth, position)
        elif self.depth:
            flat = np.zeros((self.depth.size, self.depth.size), np.float32)
            item |= {"depth": flat, "has_depth": np.array(True)}
        return item


@dataclass
class Samples(Dataset[dict[str, Any]]):
    """Items with their `label` (1 is live), `domain`, and the `video` and `position` they are of.

    With a `window`, an item is that many consecutive ones, zero-padded, and their `length`.
    """

    videos: Sequence[Video]
    read: Reader
    window: int | None = None
    sources: Sequence[str] = ()
    """A domain is a place in this list. Any other dataset's is its length."""
    two_views: bool = False

    @property
    def positions(self) -> list[range]:
        return item_positions(self.videos, self.window)

    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        video = self.videos[draw.video]
        stop = min(draw.position + (self.window or 1), video.count)
        items = [self.read(video, position, draw.seed) for position in range(draw.position, stop)]
        return {
            **(stack_window(items, self.window) if self.window else items[0]),
            "label": np.float32(video.record.is_live),
            "domain": [*self.sources, video.record.dataset].index(video.record.dataset),
            "video": draw.video,
            "position": draw.position,
        }

    def __getitems__(self, draws: list[Draw]) -> list[dict[str, Any]]:
        again = [draw._replace(seed=draw.seed + 1) for draw in draws] if self.two_views else []
        return [self[draw] for draw in (*draws, *again)]


def item_positions(videos: Sequence[Video], window: int | None) -> list[range]:
    """Where each video's crops, segments or windows start."""
    return [range(0, video.count, window or 1) for video in videos]


def new_loader(
    samples: Samples, draws: Draws, batch_size: int, workers: int | None, device: torch.device
) -> DataLoader[Any]:
    on_gpu = device.type == "cuda"
    if workers is None:  # On a CPU, workers would only take cores from the model.
        workers = min(MOST_WORKERS, usable_cores()) if on_gpu else 0
    return DataLoader(
        dataset=samples,
        batch_size=batch_size,
        sampler=draws,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=on_gpu,
        generator=torch.Generator(),  # Leaves the global random stream alone.
    )


def stack_window(items: Sequence[Item], window: int) -> Item:
    blank = {name: np.zeros_like(array) for name, array in items[0].items()}
    padded = [*items, *[blank] * (window - len(items))]
    stacked = {name: np.stack([item[name] for item in padded]) for name in blank}
    return {**stacked, "length": np.array(len(items))}


def batches_of(items: Sequence[Item], window: int | None, batch_size: int) -> Iterator[Batch]:
    """One video's `items`, batched as a loader would batch them."""
    if window:
        items = [stack_window(items[k : k + window], window) for k in range(0, len(items), window)]
    for start in range(0, len(items), batch_size):
        yield default_collate(list(items[start : start + batch_size]))
