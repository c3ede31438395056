"""Reading one item from the cache, in a loader worker."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from data_modules.cache.store import Cache, Video
from data_modules.depth.folder import DepthFolder
from data_modules.depth.maps import DepthMaps
from data_modules.media.products import Item, Product
from data_modules.transforms.camera import add_camera_effects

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

    def __call__(self, video: Video, position: int, seed: int) -> Item:
        item = add_camera_effects(self.cache.read(video, self.product, position), self.camera, seed)
        if self.depth and video.record.is_live:
            item |= (self.depth_folder or self.cache).read(video, self.depth, position)
        elif self.depth:
            flat = np.zeros((self.depth.size, self.depth.size), np.float32)
            item |= {"depth": flat, "has_depth": np.array(True)}
        return item


@dataclass(frozen=True)
class FeatureReader:
    """Reads features: the item's own, or by the seed those of one of its augmented copies."""

    features: Mapping[Video, np.ndarray]
    """Each video's (items, 1 + copies, K, D) features."""

    def __call__(self, video: Video, position: int, seed: int) -> Item:
        rows = self.features[video][position]
        return {"features": rows[np.random.default_rng(seed).integers(len(rows))]}
