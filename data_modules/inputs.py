"""A model's statement of what it is fed."""

from dataclasses import dataclass, replace
from typing import Self

from data_modules.cache.store import Cached
from data_modules.catalog.records import Record
from data_modules.depth import DepthMaps
from data_modules.faces import FaceCrops, FaceDetector
from data_modules.loading.features import Encoder
from data_modules.media.products import Product
from data_modules.transforms.simulation import Simulation
from data_modules.transforms.views import Views


@dataclass(frozen=True)
class Inputs:
    """The one path from pixels to a model's batch, shared by training, testing and prediction."""

    product: Product
    """What is cached for each video."""
    views: Views
    """What is made of it on the device."""
    depth: DepthMaps | None = None
    """Depth targets, for training only."""
    window: int | None = None
    """Consecutive items to give the model at once."""
    encoders: tuple[Encoder, ...] = ()
    """Frozen networks. A Trainer's batches then hold their `features`, (B, K, D), and no views."""
    copies: int = 0
    """Augmented copies of each training item to compute the features of."""
    simulations: tuple[Simulation, ...] = ()
    """Simulated copies to compute them of. A training batch holds one of each kind."""
    trains_on_dev: bool = False
    """Dev videos are served for training too. The model must score them by what never saw them."""
    two_views: bool = False
    """A training batch holds its B samples and then the same again, augmented differently."""

    def products(self, record: Record, training: bool) -> list[Cached]:
        """An attack's depth target is zero, and needs no mesh."""
        if self.depth and training and record.is_live:
            return [self.product, self.depth]
        return [self.product]

    def with_detector(self, detector: FaceDetector | None) -> Self:
        """The same, with faces found by `detector` if there is one."""
        if detector is None or not isinstance(self.product, FaceCrops):
            return self
        crops = replace(self.product, detector=detector)
        return replace(self, product=crops, depth=self.depth and replace(self.depth, crops=crops))
