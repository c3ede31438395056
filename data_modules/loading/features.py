"""A frozen network's features of each item, computed once, so that training need not run it."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from data_modules.cache.store import Cache, Video
from data_modules.loading.loaders import CacheReader, Reader, Samples, new_loader
from data_modules.loading.samplers import Draw, Draws
from data_modules.media.products import Entry, Item, Product
from data_modules.numerics import full_precision, has_bfloat16, seeded
from data_modules.progress import noun_for, progress_bar
from data_modules.storage.digests import digest_of
from data_modules.storage.fingerprints import code_hashes
from data_modules.transforms.augmentation import Augmentation
from data_modules.transforms.simulation import Simulation
from data_modules.transforms.views import Batch, Views

BATCH_SIZES = {"cpu": 4, "cuda": 64}
SETTINGS = (int, float, str, tuple, list)


@dataclass(frozen=True, eq=False)
class Encoder:
    """A frozen `network`, (N, 3, H, W) -> (N, D), which reads the `image` of `views`."""

    network: nn.Module
    views: Views
    published: bool = False
    """Its weights were not trained here, so its features may go into the shared cache."""


@dataclass(frozen=True)
class Features:
    """What one set of features depends on, and so their key in the cache."""

    product: Product
    network: str
    """The hash of the network's layers, code and weights."""
    copy: int | Simulation = 0
    """The number of an augmented copy, from 1, or a simulated one."""
    augmentation: str = ""


@dataclass
class Extractor:
    """Runs encoders on `device`. Ranks divide the videos, and each gets all the features."""

    cache: Cache
    product: Product
    augmentation: Augmentation
    camera: float
    workers: int | None
    device: torch.device
    known: dict[Features, dict[str, np.ndarray]]
    """The features so far, by each video's key."""

    def reader(
        self,
        encoders: Sequence[Encoder],
        videos: Sequence[Video],
        copies: int = 0,
        simulations: Sequence[Simulation] = (),
    ) -> Reader:
        """Compute what is missing. An item's `features` are (K, D), over all encoders' pictures.

        A simulated copy's are `camera_features` or `attack_features`, and zero where it has none.
        """
        networks = {encoder: _describe(encoder.network, encoder.views) for encoder in encoders}
        choices = defaultdict(list)
        wanted: list[int | Simulation] = [*range(copies + 1), *simulations]
        for copy in wanted:
            name = "features" if isinstance(copy, int) else f"{copy.kind}_features"
            own = [v for v in videos if isinstance(copy, int) or copy.applies_to(v.record)]
            choices[name].append([self._all(*each, own, copy) for each in networks.items()])

        def read(video: Video, position: int, seed: int) -> Item:
            item: Item = {}
            random = np.random.default_rng(seed)
            for name, sets in choices.items():
                rows = [own.get(video.key) for own in sets[random.integers(len(sets))]]
                found = [each[position] for each in rows if each is not None]
                item[name] = np.concatenate(found) if found else np.zeros_like(item["features"])
            return item

        return read

    def key(self, encoder: Encoder, copy: int | Simulation) -> Features:
        return self._key(_describe(encoder.network, encoder.views), copy)

    def item_seconds(
        self, encoder: Encoder, videos: Sequence[Video], copy: int | Simulation
    ) -> float:
        """How long one item's features take, from the two batches after the first."""
        size = BATCH_SIZES.get(self.device.type, 16)
        rows = self._rows(encoder, [*videos] * 3 * size, copy)
        times = [time.monotonic() for _ in islice(rows, 0, 2 * size + 1, size)]
        return (times[-1] - times[0]) / (2 * size)

    def _key(self, network: str, copy: int | Simulation) -> Features:
        augmentation = (_describe(self.augmentation), self.camera) if isinstance(copy, int) else ()
        changes = digest_of(augmentation, self.device.type, has_bfloat16(self.device))
        return Features(self.product, network, copy, changes if copy else "")

    def _all(
        self, encoder: Encoder, network: str, videos: Sequence[Video], copy: int | Simulation
    ) -> dict[str, np.ndarray]:
        key = self._key(network, copy)
        known = self.known.setdefault(key, {})
        missing = list({video.key: video for video in videos if video.key not in known}.values())
        if not (distributed.is_available() and distributed.is_initialized()):
            known.update(self._find_or_compute(encoder, key, missing))
            return known
        rank, ranks = distributed.get_rank(), distributed.get_world_size()
        shares: list[Any] = [None] * ranks
        distributed.all_gather_object(
            shares, self._find_or_compute(encoder, key, missing[rank::ranks])
        )
        known.update(pair for share in shares for pair in share.items())
        return known

    def _find_or_compute(
        self, encoder: Encoder, key: Features, videos: Sequence[Video]
    ) -> dict[str, np.ndarray]:
        stored = {v.key: self.cache.find(v, key, 0) for v in videos if encoder.published}
        found = {name: item["features"] for name, item in stored.items() if item}
        missing = [video for video in videos if video.key not in found]
        rows = self._rows(encoder, missing, key.copy)
        noun = noun_for(video.record.path for video in missing)
        with progress_bar("Encoding", len(missing), noun) as bar:
            for video in missing:
                found[video.key] = np.stack(list(islice(rows, video.count)))
                if encoder.published:
                    self.cache.write(video, key, Entry([{"features": found[video.key]}]))
                bar.update()
        return found

    def _rows(
        self, encoder: Encoder, videos: Sequence[Video], copy: int | Simulation
    ) -> Iterator[np.ndarray]:
        """The (K, D) features of each item in turn. Copies are never scored, so may be rounded."""
        draws = [
            Draw(index, position, int(digest_of(video.key, position, repr(copy))[:7], 16))
            for index, video in enumerate(videos)
            for position in range(video.count)
        ]
        simulation = copy if isinstance(copy, Simulation) else None
        augmented, rounded = bool(copy) and not simulation, bool(copy) and has_bfloat16(self.device)
        reader = CacheReader(
            self.cache, self.product, camera=self.camera * augmented, simulation=simulation
        )
        size, seeds = BATCH_SIZES.get(self.device.type, 16), (draw.seed for draw in draws)
        samples, order = Samples(videos, reader), Draws(draws.copy, len(draws))
        network, views = encoder.network.to(self.device).eval(), encoder.views.to(self.device)
        for batch in new_loader(samples, order, size, self.workers, self.device):
            batch = {name: values.to(self.device) for name, values in batch.items()}
            with torch.no_grad(), full_precision(self.device):
                images = (
                    self._augmented(views, batch, seeds) if augmented else views(batch)["image"]
                )
                with torch.autocast(self.device.type, torch.bfloat16, rounded):
                    rows = _encode(network, images, size)
            yield from rows

    def _augmented(self, views: Views, batch: Batch, seeds: Iterator[int]) -> Tensor:
        """Each item has its own seed, so that its copies are the same whichever run asks first."""
        images, augmentation = [], self.augmentation.to(self.device)
        for k in range(len(batch["video"])):
            with seeded(next(seeds)):
                images.append(views({n: v[k : k + 1] for n, v in batch.items()}, augmentation))
        return torch.cat([each["image"] for each in images])


def _encode(network: nn.Module, images: Tensor, size: int) -> np.ndarray:
    """(B, K, 3, H, W) -> (B, K, D). Every batch is padded to `size`, as rounding depends on it."""
    padded = torch.cat([images, images.new_zeros(size - len(images), *images.shape[1:])])
    features = network(padded.flatten(0, -4))
    return features.reshape(size, -1, features.shape[-1])[: len(images)].float().cpu().numpy()


def _describe(*modules: nn.Module) -> str:
    """A hash of the modules' layers, settings, code and weights."""
    layers = [layer for module in modules for layer in module.modules()]
    settings = [
        (name, value)
        for layer in layers
        for name, value in vars(layer).items()
        if name not in ("training", "needs_weights")
        and name[0] != "_"
        and isinstance(value, SETTINGS)
    ]
    digest = hashlib.sha256(repr((modules, settings)).encode())
    for module in modules:
        for weight in module.state_dict().values():
            digest.update(weight.cpu().contiguous().numpy())
    return digest_of(digest.hexdigest(), code_hashes({type(layer).__module__ for layer in layers}))
