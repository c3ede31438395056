"""The DataModule that every model shares."""

import math
import os
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from inspect import signature
from itertools import compress
from pathlib import Path
from typing import Any, Self

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from data_modules.cache.preparation import Preparation, report_problems
from data_modules.cache.store import Cache, Cached, Video
from data_modules.catalog import Catalog
from data_modules.catalog.records import DEV, SPLITS, TEST, TRAIN, Dataset, Record
from data_modules.catalog.splits import Splits, TargetSplit, make_splits, require_both_classes
from data_modules.depth.folder import DepthFolder
from data_modules.errors import InputError
from data_modules.faces import FaceCrops, FaceDetector
from data_modules.inputs import Inputs
from data_modules.loading import samplers, subsets
from data_modules.loading.features import Extractor
from data_modules.loading.loaders import CacheReader, Reader, Samples, item_positions, new_loader
from data_modules.loading.samplers import BalancedSampler, Draws, VideoSampler
from data_modules.transforms.augmentation import Augmentation
from data_modules.transforms.views import Batch

MIN_EPOCH_STEPS = 50
CLASS_SETTINGS: dict[str, Any] = {
    "sampler": VideoSampler,
    "augmentation": Augmentation,
    "detector": FaceDetector,
}
SPLITS_OF = {"fit": (TRAIN, DEV), "validate": (DEV,), "test": (TEST,), "predict": (TEST,)}


def without_classes(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings that are safe to use. Scoring needs no others: a model has its detector."""
    plain = signature(AntiSpoofingData).parameters.keys() - CLASS_SETTINGS.keys()
    return {name: value for name, value in settings.items() if name in plain}


class AntiSpoofingData(LightningDataModule):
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
        sampler: Chooses the training videos. By default each source and class comes equally often.
        augmentation: A pipeline of Kornia transforms, in place of flip, rotation and jitter.
        detector: Finds the faces to crop. By default the model's own, which starts as MTCNN.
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
        sampler: VideoSampler | None = None,
        augmentation: Augmentation | None = None,
        detector: FaceDetector | None = None,
    ) -> None:
        super().__init__()
        if batch_size < 2 or (epoch_steps is not None and epoch_steps < 1):
            raise InputError("data.batch_size must be at least 2, and data.epoch_steps at least 1.")
        if not all(0 <= value <= 1 for value in (flip, jitter, camera)):
            raise InputError("data.flip, data.jitter and data.camera must be between 0 and 1.")
        if isinstance(sources, str):
            raise InputError(f"data.sources must be a list, as in ['{sources}'].")
        # A checkpoint that holds a Path cannot be loaded safely.
        sources = [os.fspath(name) for name in sources or ()]
        target, root, depth_dir = (name and os.fspath(name) for name in (target, root, depth_dir))
        self.save_hyperparameters(ignore=list(CLASS_SETTINGS), logger=False)
        self.source_names, self.target_name = sources, target
        self.target_split, self.train_on_test = target_split, train_on_test
        self.split_seed, self.camera, self.detector = split_seed, camera, detector
        self.batch_size, self.epoch_steps, self.num_workers = batch_size, epoch_steps, num_workers
        self.sampler = sampler or BalancedSampler()
        self.augmentation = augmentation or Augmentation.standard(flip, rotation, jitter)
        self.catalog, self.preparation = Catalog(root, annotations), Preparation(Cache())
        self.depth_folder = None
        if depth_dir is not None:
            self.depth_folder = DepthFolder(Path(depth_dir).expanduser().absolute(), self.cache)
        self.videos: dict[str, list[Video]] = {}
        """Every prepared video by split, usable or not."""
        self.stage = ""
        """The name of the stage that this copy feeds, if any."""
        self.subset: set[Record] | None = None
        """The only records to train on."""
        self.dev_sample: list[list[int]] | None = None
        """The positions in each usable dev video that `fit` validates on; None if it takes all."""
        self.seed = self.batches_trained = 0
        self._features: dict[Any, Any] = {}

    @property
    def cache(self) -> Cache:
        return self.preparation.cache

    @property
    def augments(self) -> bool:
        return bool(self.camera or self.augmentation.transforms)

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

    def portable_settings(self) -> dict[str, Any]:
        """The plain settings, with datasets named so that they are found from any folder."""
        catalog, target = self.catalog, self.target_name
        for name, source in zip(self.source_names, self.sources, strict=True):
            target = name if source is self.target else target
        return without_classes(self.hparams) | {
            "sources": [catalog.absolute(name) for name in self.source_names],
            "target": target and catalog.absolute(target),
            "root": catalog.root and str(catalog.root),
            "depth_dir": self.depth_folder and str(self.depth_folder.folder),
            "detector": self.detector and self.detector.spec,
        }

    def copy_with(self, **changes: Any) -> Self:
        """A copy with other attributes, for one stage. It shares the prepared videos."""
        other = copy(self)
        vars(other).update(changes, trainer=None)
        return other

    def set_inputs(self, inputs: Inputs) -> None:
        """Take a model's inputs. In a Trainer, this happens by itself."""
        inputs = inputs.with_detector(self.detector)
        if (self.camera or self.detector) and not isinstance(inputs.product, FaceCrops):
            raise InputError("data.camera and detector need a model that uses face crops.")
        if self.depth_folder and not inputs.depth:
            raise InputError("data.depth_dir is set, but this model uses no depth targets.")
        before = getattr(self, "inputs", inputs)
        if (before.product, before.depth) != (inputs.product, inputs.depth):
            self.videos = {}
        self.inputs = inputs

    def required_entries(self, names: tuple[str, ...] = SPLITS) -> dict[Record, list[Cached]]:
        """What the named splits need from the cache."""
        splits = self.splits.by_name()
        return {r: self.products(r, name == TRAIN) for name in names for r in splits[name]}

    def products(self, record: Record, training: bool) -> list[Cached]:
        return self.inputs.products(record, training and self.depth_folder is None)

    def prepare(self, names: tuple[str, ...] = SPLITS) -> None:
        """Fill the cache and `videos` for those of the named splits that are not yet prepared."""
        if not (names := tuple(name for name in names if name not in self.videos)):
            return
        prepared = self.preparation.prepare(self.required_entries(names), self.num_workers)
        report_problems(list(prepared.values()))
        videos = {name: [prepared[r] for r in self.splits.by_name()[name]] for name in names}
        for name in names:
            usable = [video for video in videos[name] if video.count]
            if name != TEST:
                require_both_classes([video.record for video in usable], name)
            elif videos[name] and not usable:
                raise InputError("No video of the target can be used; see the reasons above.")
            if name == TRAIN and self.depth_folder and self.inputs.depth:
                self.depth_folder.check(usable, self.inputs.depth)
        self.videos.update(videos)

    def usable(self, split: str) -> list[Video]:
        """The videos that the split's loader serves. A batch's `video` is a place in this list."""
        videos, subset = self.videos[split], self.subset if split == TRAIN else None
        if split == TRAIN and self.inputs.trains_on_dev:
            videos = [*videos, *self.videos[DEV]]
        return [v for v in videos if v.count and (subset is None or v.record in subset)]

    def extractor(self, device: torch.device) -> Extractor:
        changes = (self.augmentation, self.camera)
        product, workers = self.inputs.product, self.num_workers
        return Extractor(self.cache, product, *changes, workers, device, self._features)

    def steps_per_epoch(self, videos: int) -> int:
        return self.epoch_steps or max(MIN_EPOCH_STEPS, math.ceil(videos / self.batch_size))

    def sample_dev(self, steps: float) -> list[list[int]] | None:
        """The `dev_sample` for validating every so many `steps`."""
        videos = self.usable(DEV)
        if not subsets.is_sampled(sum(v.count for v in videos), self.inputs.trains_on_dev):
            return None
        budget = subsets.validation_budget(steps * self.batch_size)
        return subsets.sampled_positions(videos, item_positions(videos, self.inputs.window), budget)

    def prepare_data(self) -> None:
        self._prepare_for(self.trainer.state.fn if self.trainer else "fit")

    def setup(self, stage: str) -> None:
        self._prepare_for(stage)
        self.seed = torch.initial_seed()
        if self.trainer:
            self.seed = self.trainer.strategy.broadcast(self.seed)
            self.batches_trained = self.trainer.global_step

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self.seed, "batches_trained": self.batches_trained}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seed, self.batches_trained = state_dict["seed"], state_dict["batches_trained"]

    def train_dataloader(self) -> DataLoader[Any]:
        samples, (rank, ranks) = self._samples(TRAIN), self._ranks()
        records, positions = [video.record for video in samples.videos], samples.positions
        steps = self.steps_per_epoch(len(records))
        share = math.ceil(self.batch_size / ranks)

        def next_epoch() -> Any:
            epoch = range(self.batches_trained, self.batches_trained + steps)
            numbers = samplers.draw_numbers(epoch, share, rank, ranks)
            return samplers.training_draws(self.sampler, records, positions, numbers, self.seed)

        return self._loader(samples, Draws(next_epoch, steps * share))

    def val_dataloader(self) -> DataLoader[Any]:
        """During `fit`, a large dev set gives only its `dev_sample`."""
        if not self.trainer or self.trainer.state.fn != "fit":
            return self.whole_dev_dataloader()
        steps: float = self.steps_per_epoch(len(self.usable(TRAIN)))
        interval = self.trainer.val_check_interval
        if isinstance(interval, int | float):  # Batches, or a share of the epoch.
            steps = interval if isinstance(interval, int) else interval * steps
        self.dev_sample = self.sample_dev(steps)
        return self._scoring_loader("validate", self.dev_sample)

    def whole_dev_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader("validate")

    def test_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader("test")

    def predict_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader("predict")

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Batch:
        training = self.trainer is not None and self.trainer.training
        self.batches_trained += training
        if "features" in batch:
            return batch
        return self.inputs.views(batch, self.augmentation.to(self._device()) if training else None)

    def _prepare_for(self, stage: Any) -> None:
        if self.trainer:
            self.set_inputs(self.trainer.lightning_module.inputs)  # type: ignore[arg-type]
        elif not hasattr(self, "inputs"):
            raise InputError("Outside a Trainer, first call data.set_inputs(model.inputs).")
        names = SPLITS_OF[stage]
        if not (self.target if TEST in names else self.sources):
            raise InputError(f"Name the {'target' if TEST in names else 'sources'} of the data.")
        self.prepare(names)

    def _samples(self, split: str, sample: list[list[int]] | None = None) -> Samples:
        inputs, videos, training = self.inputs, self.usable(split), split == TRAIN
        read: Reader = CacheReader(self.cache, inputs.product)
        if inputs.encoders:
            copies = (inputs.copies, inputs.simulations) if training else (0, ())
            needed = list(compress(videos, sample)) if sample else videos
            read = self.extractor(self._device()).reader(inputs.encoders, needed, *copies)
        elif training:
            read = CacheReader(
                self.cache, inputs.product, inputs.depth, self.camera, self.depth_folder
            )
        sources = [source.name for source in self.sources]
        return Samples(videos, read, inputs.window, sources, training and inputs.two_views)

    def _scoring_loader(self, stage: str, sample: list[list[int]] | None = None) -> DataLoader[Any]:
        self._prepare_for(stage)  # A checkpoint loaded since `setup` may have brought its detector.
        samples = self._samples(SPLITS_OF[stage][0], sample)
        draws = samplers.every_item(sample or samples.positions, *self._ranks())
        return self._loader(samples, draws)

    def _loader(self, samples: Samples, draws: Draws) -> DataLoader[Any]:
        share = math.ceil(self.batch_size / self._ranks()[1])
        workers = 0 if self.inputs.encoders else self.num_workers  # Features are in memory.
        return new_loader(samples, draws, share, workers, self._device())

    def _ranks(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
