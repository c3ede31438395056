"""The time that a grid will take: the work that is left, at the speeds of a timed sample."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from data_modules.cache.preparation import Preparation, RequiredEntries
from data_modules.catalog.records import DEV, TRAIN, Record
from data_modules.loading import subsets
from data_modules.loading.features import Encoder, Features
from data_modules.progress import noun_for
from data_modules.transforms.simulation import Simulation
from lightning_fas.modules import AntiSpoofingModule, Stage
from lightning_fas.protocols import timing
from lightning_fas.training.experiment import Experiment
from lightning_fas.training.ranks import on_main, world_size
from lightning_fas.training.results import prepare_on_all
from lightning_fas.training.stages import BEST
from lightning_fas.training.trainers import new_trainer

FORWARD_SHARE = 1 / 3
"""What validating on an item costs, against training on it."""
RUN_SECONDS = 2.0
"""To build, save and load a model."""
LIGHTNING_EPOCHS = 1000
"""Lightning's limit when neither steps nor epochs are set."""


class Estimate:
    """Stages and features that runs share count once."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = dict.fromkeys(("encoding", "training", "scoring"), 0.0)
        self.skippable = 0.0
        """The part of the training that early stopping may save."""
        self.measured: dict[str, dict[object, Any]] = defaultdict(dict)
        self.places: set[Path] = set()
        self.encoded: dict[object, set[str]] = defaultdict(set)

    def add(
        self, recipe: str, experiment: Experiment, model: AntiSpoofingModule, stages: list[Stage]
    ) -> None:
        """Timing changes the weights of `model`."""
        with timing.unlogged():
            run = _Run(self, recipe, experiment, model)
            if run.sample.videos[TRAIN]:
                for stage in stages:
                    run.add_stage(stage)
                run.add_scoring()

    def describe(
        self, preparation: Preparation, required: RequiredEntries, workers: int | None
    ) -> str:
        seconds = dict(self.seconds)
        if pending := {video.record: lacks for video, lacks in preparation.pending(required)}:
            title = f"preparing {len(pending)} {noun_for(record.path for record in pending)}s"
            with timing.unlogged():
                seconds = {
                    title: timing.preparation_seconds(preparation, pending, workers)
                } | seconds
        total = sum(seconds.values())
        parts = ", ".join(f"{name} {duration(each)}" for name, each in seconds.items() if each)
        if self.skippable < total / 3:
            return f"Estimate: about {duration(total)} ({parts})."
        return (
            f"Estimate: at most {duration(total)} ({parts}). Early stopping may cut that to "
            f"{duration(total - self.skippable)}."
        )


class _Run:
    """Adds one run's work to an estimate."""

    def __init__(
        self, estimate: Estimate, recipe: str, experiment: Experiment, model: AntiSpoofingModule
    ) -> None:
        self.estimate, self.recipe, self.experiment = estimate, recipe, experiment
        self.model, self.data, self.trainer = model, experiment.data, experiment.settings["trainer"]
        self.encoded: dict[object, set[str]] = defaultdict(set)
        """Features of weights that this run trains, which no other run can use."""
        data, self.splits = self.data, self.data.splits
        kinds = timing.by_kind([*self.splits.train, *self.splits.dev, *self.splits.test])
        records = [record for each in kinds.values() for record in timing.spread_sample(each)]
        sources = {source.name for source in data.sources}
        required = {r: data.products(r, training=r.dataset in sources) for r in records}
        videos = [video for video in data.preparation.prepare(required, 0).values() if video.count]
        counts = defaultdict(list)
        for video in videos:
            counts[timing.kind_of(video.record)].append(video.count)
        self.counts = {kind: fmean(counts[kind] or [1]) for kind in kinds}
        videos = [video for video in videos if video.record.dataset in sources]
        self.sample = data.copy_with(stage="timing", videos={TRAIN: videos, DEV: videos})
        prepare_on_all(self.sample, (TRAIN,))

    def add_stage(self, stage: Stage) -> None:
        estimate, data, module = self.estimate, self.data, stage.module
        place = self.experiment.place_of(stage)
        if place in estimate.places or on_main((place / BEST).exists):
            return
        estimate.places.add(place)
        inputs, train, dev = (
            module.inputs,
            list(stage.records or self.splits.train),
            self.splits.dev,
        )
        train += dev * inputs.trains_on_dev
        epoch = data.steps_per_epoch(len(train))
        validated = self._items(dev, inputs.window)
        if subsets.is_sampled(self._items(dev), inputs.trains_on_dev):
            validated = min(validated, subsets.validation_budget(epoch * data.batch_size))
            dev = dev[:: math.ceil(len(dev) / validated)]
        if stage.name == self.experiment.observed_stage:
            dev = [*dev, *self.splits.test]
            validated += self._items(self.splits.test, inputs.window)
        steps = self._most_steps(epoch)
        items = data.batch_size + FORWARD_SHARE * validated / epoch
        step = items * self._item_seconds(module, TRAIN, steps)
        self._add_encoding(module, [*train, *dev], train)
        estimate.seconds["training"] += steps * step
        if module.patience:
            estimate.skippable += max(0, steps - (module.patience + 1) * epoch) * step

    def add_scoring(self) -> None:
        scored = [*self.splits.dev, *self.splits.test]
        items = self._items(scored, self.model.inputs.window)
        seconds = items * self._item_seconds(self.model, DEV, items / self.data.batch_size)
        self._add_encoding(self.model, scored)
        self.estimate.seconds["scoring"] += seconds + RUN_SECONDS

    def _add_encoding(
        self, module: AntiSpoofingModule, plain: Sequence[Record], copied: Sequence[Record] = ()
    ) -> None:
        inputs, data = module.inputs, self.data
        copies: list[int | Simulation] = [*range(inputs.copies + 1), *inputs.simulations]
        for encoder in inputs.encoders:
            for copy in copies if copied else copies[:1]:
                key, seconds = self._encoding_speed(encoder, copy)
                records = copied if copy else plain
                own = (r for r in records if isinstance(copy, int) or copy.applies_to(r))
                done = (
                    self.estimate.encoded[key] if encoder.published else self.encoded[encoder, copy]
                )
                new = {
                    v.key: v for v in data.preparation.identify(own).values() if v.key not in done
                }
                done.update(new)
                missing = (
                    video.record
                    for video in new.values()
                    if not (encoder.published and data.cache.path(video, key).exists())
                )
                self.estimate.seconds["encoding"] += self._items(missing) * seconds / world_size()

    def _encoding_speed(self, encoder: Encoder, copy: int | Simulation) -> tuple[Features, float]:
        """The key of published features in the cache, and the seconds that an item's take."""
        extractor = self.sample.extractor(self.device)
        name = encoder if encoder.published else None  # A model's trained encoders cost the same.
        key = self._once((name, copy), lambda: extractor.key(encoder, copy))
        kind, videos = getattr(copy, "kind", "augmented" if copy else "plain"), self.sample.videos
        return key, self._once(
            (name, kind), lambda: extractor.item_seconds(encoder, videos[TRAIN], copy)
        )

    def _item_seconds(self, module: AntiSpoofingModule, split: str, batches: float) -> float:
        return self._once(
            (type(module), split),
            lambda: timing.item_seconds(module, self.sample, self.trainer, split, batches),
        )

    def _once(self, name: tuple[object, object], measure: Callable[[], Any]) -> Any:
        """All of a recipe's runs share what is measured."""
        known = self.estimate.measured[self.recipe]
        if name not in known:
            known[name] = measure()
        return known[name]

    @cached_property
    def device(self) -> torch.device:
        return new_trainer(self.trainer, "").strategy.root_device

    def _items(self, records: Iterable[Record], window: int | None = None) -> float:
        """About how many crops, segments or windows they have."""
        sizes = Counter(map(timing.kind_of, records)).items()
        return sum(size * math.ceil(self.counts[kind] / (window or 1)) for kind, size in sizes)

    def _most_steps(self, epoch: int) -> int:
        steps, epochs = self.trainer["max_steps"], max(0, self.trainer["max_epochs"] or 0)
        if steps < 0:
            return (epochs or LIGHTNING_EPOCHS) * epoch
        return min(steps, epochs * epoch) if epochs else steps


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{round(seconds / 60)} min"
