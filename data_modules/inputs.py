"""A model's statement of what it is fed."""

from dataclasses import dataclass

from data_modules.cache.features import Encoder
from data_modules.cache.store import Cached
from data_modules.catalog.records import Record
from data_modules.depth.maps import DepthMaps
from data_modules.media.products import Product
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
    encoder: Encoder | None = None
    """A frozen encoder of the crops. `fit` caches its features, and gives them as `features`."""
    copies: int = 0
    """Augmented copies of each training crop to cache the features of."""

    def products(self, record: Record, training: bool) -> list[Cached]:
        """An attack's depth target is zero, and needs no mesh."""
        if self.depth and training and record.is_live:
            return [self.product, self.depth]
        return [self.product]
