"""The DataModule that every model shares."""

from functools import cached_property
from pathlib import Path
from typing import Any

from data_modules.cache.features import FrozenFeatures
from data_modules.cache.preparation import Preparation, report_problems
from data_modules.cache.store import Cache, Cached, Video
from data_modules.catalog.lookup import Catalog
from data_modules.catalog.records import DEV, SPLITS, TRAIN, Dataset, Record
from data_modules.catalog.splits import Splits, TargetSplit, make_splits, require_both_classes
from data_modules.depth.folder import DepthFolder
from data_modules.errors import InputError
from data_modules.faces.crops import FaceCrops
from data_modules.inputs import Inputs
from data_modules.loading.loaders import Reader, VideoLoaders
from data_modules.loading.readers import CacheReader, FeatureReader
from data_modules.transforms.augmentation import Augmentation
from data_modules.transforms.views import Batch


class AntiSpoofingData(VideoLoaders):
    """Raw datasets in, batches of a model's views out.

    Args:
        sources: Datasets to train on and to set the threshold with: folders, or names under root.
        target: The dataset to score. It never influences the model.
        root: The folder that holds the datasets.
        target_split: What is scored of a target that is not also a source.
        train_on_test: Train on the test split of a source that is not the target. By default a
            benchmark's is used, and your own rows marked test are not.
        split_seed: Seeds the choice of dev subjects, apart from the training seed.
        annotations: Use a benchmark's own face boxes, where it has them, in place of detection.
        depth_dir: A folder of depth targets made from `prepare --crops_dir`, in place of ours.
        batch_size: Over all devices together.
        epoch_steps: Steps between validations. By default one draw a video, and at least 50.
        num_workers: Processes that prepare videos and load batches. By default, set by the cores.
        flip: Probability of mirroring.
        rotation: Largest rotation, in degrees.
        jitter: Largest relative change of brightness, contrast and saturation.
        camera: Probability of each of blur, noise and JPEG compression on a face crop.
    """

    inputs: Inputs

    def __init__(
        self,
        sources: list[str] | None = None,
        target: str | None = None,
        root: str | None = None,
        target_split: TargetSplit = "train+test",
        train_on_test: bool | None = None,
        split_seed: int = 0,
        annotations: bool = False,
        depth_dir: str | None = None,
        batch_size: int = 25,
        epoch_steps: int | None = None,
        num_workers: int | None = None,
        flip: float = 0.5,
        rotation: float = 10.0,
        jitter: float = 0.2,
        camera: float = 0.0,
    ) -> None:
        super().__init__(batch_size, epoch_steps, num_workers)
        if batch_size < 2 or (epoch_steps is not None and epoch_steps < 1):
            raise InputError("data.batch_size must be at least 2, and data.epoch_steps at least 1.")
        if not all(0 <= value <= 1 for value in (flip, jitter, camera)):
            raise InputError("data.flip, data.jitter and data.camera must be between 0 and 1.")
        self.source_names, self.target_name = sources or [], target
        self.target_split, self.train_on_test = target_split, train_on_test
        self.split_seed, self.camera = split_seed, camera
        self._changes = (flip, rotation, jitter)
        self.augmentation = Augmentation(*self._changes)
        self.catalog, self.cache = Catalog(root, annotations), Cache()
        self.preparation = Preparation(self.cache)
        self.depth_folder = None
        if depth_dir is not None:
            self.depth_folder = DepthFolder(Path(depth_dir).expanduser().absolute(), self.cache)
        self.videos: dict[str, list[Video]] = {}
        """Every prepared video by split, usable or not."""

    @cached_property
    def sources(self) -> list[Dataset]:
        sources = [self.catalog.open(name) for name in self.source_names]
        if len(set(map(id, sources))) < len(sources):
            raise InputError(f"--data.sources names a dataset twice: {self.source_names}.")
        return sources

    @cached_property
    def target(self) -> Dataset | None:
        return None if self.target_name is None else self.catalog.open(self.target_name)

    @property
    def datasets(self) -> list[Dataset]:
        return [*self.sources, *filter(None, [self.target])]

    @cached_property
    def splits(self) -> Splits:
        return make_splits(
            self.sources,
            self.target,
            seed=self.split_seed,
            target_split=self.target_split,
            train_on_test=self.train_on_test,
        )

    def set_inputs(self, inputs: Inputs) -> None:
        """Take a model's inputs."""
        if self.camera and not isinstance(inputs.product, FaceCrops):
            raise InputError("data.camera works on face crops, which this model does not use.")
        if self.depth_folder and not inputs.depth:
            raise InputError("data.depth_dir is set, but this model uses no depth targets.")
        if inputs.encoder and not inputs.copies and any((*self._changes, self.camera)):
            raise InputError(
                "data.flip, rotation, jitter and camera need model.cached_copies above 0, or unset."
            )
        self.inputs, self.window = inputs, inputs.window

    def required_entries(self, names: tuple[str, ...] = SPLITS) -> dict[Record, list[Cached]]:
        """What the named splits need from the cache."""
        splits = self.splits.by_name()
        return {r: self.products(r, name == TRAIN) for name in names for r in splits[name]}

    def products(self, record: Record, training: bool) -> list[Cached]:
        own = self.inputs.products(record, training and self.depth_folder is None)
        return [*own, *self._features(training)]

    def _features(self, training: bool) -> list[FrozenFeatures]:
        crops, encoder, copies = self.inputs.product, self.inputs.encoder, self.inputs.copies
        if encoder is None or not isinstance(crops, FaceCrops):
            return []
        augmented = FrozenFeatures(crops, encoder, copies, self._changes, self.camera)
        return [FrozenFeatures(crops, encoder), *([augmented] if training and copies else [])]

    def prepare(self, names: tuple[str, ...] = SPLITS) -> None:
        """Fill the cache for the named splits. The loaders then serve their usable videos."""
        prepared = self.preparation.prepare(self.required_entries(names), self.num_workers)
        report_problems(list(prepared.values()))
        for name in names:
            self.videos[name] = [prepared[record] for record in self.splits.by_name()[name]]
            usable = [video for video in self.videos[name] if video.count]
            setattr(self, name, usable)
            if name in (TRAIN, DEV):
                require_both_classes([video.record for video in usable], name)
            elif self.videos[name] and not usable:
                raise InputError("No video of the target can be used; see the reasons above.")
        if TRAIN in names and self.depth_folder and self.inputs.depth:
            self.depth_folder.check(self.train, self.inputs.depth)

    def reader(self, training: bool) -> Reader:
        if features := self._features(training):
            return FeatureReader(self.cache, features)
        product, depth = self.inputs.product, self.inputs.depth
        if training:
            return CacheReader(self.cache, product, depth, self.camera, self.depth_folder)
        return CacheReader(self.cache, product)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Batch:
        if "features" in batch:
            return batch
        training = self.trainer is not None and self.trainer.training
        return self.inputs.views(batch, self.augmentation if training else None)
