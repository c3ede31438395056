"""A frozen encoder's features, cached so that training only has to fit a head."""

import zlib
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from data_modules.faces.crops import FaceCrops
from data_modules.media.products import Entry, Item
from data_modules.transforms.augmentation import Augmentation
from data_modules.transforms.camera import add_camera_effects
from data_modules.transforms.views import ContextViews


class Encoder(Protocol):
    """A frozen dataclass that names pretrained weights. Its `repr` keys the cache."""

    def __hash__(self) -> int: ...

    def check(self) -> None: ...

    def __call__(self, pictures: Tensor) -> Tensor:
        """(B, crops, 3, H, W) in 0–1 -> (B, crops, D)."""


@dataclass(frozen=True)
class FrozenFeatures:
    """One item for each of `crops`: its `features` (1, K, D), or (copies, K, D) augmented."""

    crops: FaceCrops
    encoder: Encoder
    copies: int = 0
    augmentation: tuple[float, float, float] = (0, 0, 0)
    """Flip, rotation and jitter."""
    camera: float = 0
    version: ClassVar[int] = 1

    def check(self) -> None:
        self.encoder.check()

    def derive(self, crops: Entry) -> Entry:
        return Entry([{"features": self._features(item)} for item in crops.items])

    @torch.inference_mode()
    def _features(self, item: Item) -> np.ndarray:
        seed = zlib.crc32(item["crop"].tobytes())  # The same copies, whichever run asks first.
        copies = [add_camera_effects(item, self.camera, seed + k) for k in range(self.copies)]
        augmentation = Augmentation(*self.augmentation) if copies else None
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            batch = ContextViews()(default_collate(copies or [item]), augmentation)
        return self.encoder(batch["picture"]).numpy()
