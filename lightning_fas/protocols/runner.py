"""Running a grid: the work that is left and its time, and then each run.

Finished runs are kept, and a failed one stops no other.
"""

import logging
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytorch_lightning.callbacks import LambdaCallback

from data_modules.cache.preparation import Preparation
from data_modules.cache.store import Cached
from data_modules.catalog.records import DEV, TRAIN, Record
from data_modules.cores import usable_cores
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.storage.downloads import fetch
from data_modules.storage.files import BusyError, is_image, write_text
from lightning_fas.console import SIGNALS, is_full_disk, unmasked
from lightning_fas.modules import AntiSpoofingModule, Stage
from lightning_fas.protocols.grid import Grid, Run
from lightning_fas.runs.folder import ChangedError
from lightning_fas.runs.identity import HARDWARE
from lightning_fas.training.experiment import Experiment
from lightning_fas.training.ranks import connected, in_lockstep, is_shared, on_main, world_size
from lightning_fas.training.results import prepare_on_all
from lightning_fas.training.stages import OutOfTimeError
from lightning_fas.training.trainers import new_trainer
from lightning_fas.training.workspace import Workspace

log = logging.getLogger(__name__)

TRACEBACK, FAILURE = "error.log", "failure.txt"
NOT_THE_RUNS_FAULT = (ChangedError, BusyError, OutOfTimeError, *SIGNALS)
"""These stop the grid, as going on would replace the folder's table with one of failures."""
SAMPLE = 4
TYPICAL_SEGMENTS = 4
FORWARD_SHARE = 1 / 3
LIGHTNING_EPOCHS = 1000
"""Lightning's limit when neither steps nor epochs are set."""


class Plan:
    """Every recipe's entries are merged, so that each video is decoded once."""

    def __init__(self, timed: bool) -> None:
        self.timed, self.encodes = timed, False
        self.required: dict[Record, list[Cached]] = {}
        self.workers: int | None = None
        self._records: dict[object, Record] = {}
        self._step_seconds: dict[str, float] = {}
        self._stage_seconds: dict[Path, float] = {}

    def add(self, recipe: str, experiment: Experiment, model: AntiSpoofingModule) -> None:
        """Add a run, or raise what would stop it. Timing it changes the weights of `model`."""
        stages = [stage for stage in experiment.check(model) if stage.reads_pictures]
        for stage in stages if self.timed else ():  # The other stages cost next to nothing.
            if recipe not in self._step_seconds:
                self._step_seconds[recipe] = step_seconds(stage, experiment)
            seconds = self._step_seconds[recipe] * most_steps(experiment)
            self._stage_seconds[experiment.place_of(stage)] = seconds  # A shared one counts once.
        for record, products in experiment.data.required_entries().items():
            first = self._records.setdefault((record.root, record.path, record.boxes), record)
            self.required[first] = list(dict.fromkeys([*self.required.get(first, ()), *products]))
        self.workers = experiment.data.num_workers
        self.encodes |= any(stage.module.inputs.encoders for stage in stages)

    def estimate(self, preparation: Preparation) -> str:
        """How many videos the cache lacks, and the time to come. The timed sample stays cached."""
        jobs = preparation.pending(self.required)
        sample = [video.record for video, _ in jobs[:: max(1, len(jobs) // SAMPLE)][:SAMPLE]]
        start = time.monotonic()
        preparation.prepare({record: self.required[record] for record in sample}, workers=0)
        seconds = (time.monotonic() - start) / max(1, len(sample)) * len(jobs) / usable_cores()
        preparing = f"{duration(seconds)} to prepare {len(jobs)} videos, " if jobs else ""
        training = duration(sum(self._stage_seconds.values()))
        encoding = " Frozen features that are not yet cached take longer." * self.encodes
        return f"Estimate: {preparing}about {training} of training in all, at most.{encoding}"


def most_steps(experiment: Experiment) -> float:
    """The cost of a stage that does not stop early, in training steps, validation included."""
    trainer, data = experiment.settings["trainer"], experiment.data
    epoch = data.steps_per_epoch(len(data.splits.train))
    limits = [trainer["max_steps"]] if trainer["max_steps"] >= 0 else []
    if (trainer["max_epochs"] or 0) > 0 or not limits:
        limits.append((max(0, trainer["max_epochs"] or 0) or LIGHTNING_EPOCHS) * epoch)
    per_video = getattr(data.inputs.product, "frames", TYPICAL_SEGMENTS)
    scored = [*data.splits.dev, *(data.splits.test if experiment.observed_stage else ())]
    items = sum(1 if is_image(record.path) else per_video for record in scored)
    return min(limits) * (1 + FORWARD_SHARE * items / data.batch_size / epoch)


def step_seconds(stage: Stage, experiment: Experiment) -> float:
    """The time of one of the stage's training steps."""
    train, trainer = experiment.data.splits.train, experiment.settings["trainer"]
    data = experiment.data.copy_with(stage=stage.name, num_workers=0)
    data.set_inputs(stage.module.inputs)
    required = {r: data.products(r, training=True) for r in train[:: max(1, len(train) // SAMPLE)]}
    videos = [video for video in data.preparation.prepare(required, 0).values() if video.count]
    data.videos = {TRAIN: videos, DEV: videos}
    prepare_on_all(data, (TRAIN,))
    if not videos:
        return 0.0
    least = 2 * world_size()
    small = data.copy_with(batch_size=least)
    seconds = _time_step(stage.module, small, trainer) * data.batch_size / least
    # A small batch overstates the cost, so a whole one is timed where that is quick.
    return _time_step(stage.module, data, trainer) if seconds < 10 else seconds


def _time_step(
    module: AntiSpoofingModule, data: AntiSpoofingData, trainer: Mapping[str, Any]
) -> float:
    times = []
    stopwatch = LambdaCallback(on_train_batch_end=lambda *_: times.append(time.monotonic()))
    settings = {key: trainer[key] for key in (*HARDWARE, "precision")}
    settings |= {"max_steps": 2, "limit_val_batches": 0, "enable_progress_bar": False}
    with in_lockstep():
        new_trainer(settings, "", [stopwatch]).fit(module, data)
    return on_main(lambda: times[1] - times[0])


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{max(1, round(seconds / 60))} min"


@dataclass
class Outcome:
    run: Run
    result: dict[str, Any] | None = None
    error: str = ""
    fresh: bool = False
    """Whether it was run now, and not found finished."""

    @property
    def pending(self) -> bool:
        return self.result is None and not self.error

    def entry(self, grid_folder: Path) -> dict[str, Any]:
        """What runs.json says of the run."""
        return {
            "recipe": self.run.recipe,
            "cell": self.run.cell.name,
            "group": self.run.cell.group,
            "sources": self.run.cell.sources,
            "target": self.run.cell.target,
            "seed": self.run.seed,
            "folder": self.run.config.run_dir.relative_to(grid_folder).as_posix(),
            "error": self.error,
        }


def count_videos(grid: Grid) -> Iterator[dict[str, Any]]:
    """Each cell's train, dev and test counts. Nothing is decoded."""
    workspace = Workspace(Path())
    for run in replace(grid, recipes=grid.recipes[:1], seeds=[0], variants={}).runs(Path()):
        splits = Experiment(run.config, workspace).data.splits.by_name()
        yield {"cell": run.cell.name, **{name: len(records) for name, records in splits.items()}}


class Runner:
    """Runs whatever is not finished. Runs share stages, so each model is trained once."""

    def __init__(self, runs: Sequence[Run], workspace: Workspace, replace: bool = False) -> None:
        """With `replace`, a run whose folder holds another is made in its place."""
        self.outcomes, self.workspace = [Outcome(run) for run in runs], workspace
        self.replace = replace
        self._todo: list[tuple[Outcome, Experiment]] = []

    def run(self, estimate: bool = True) -> list[Outcome]:
        with connected(self._hardware()):
            self.plan(estimate)
            total = len(self._todo)
            while self._todo:  # Popping frees a finished run's videos.
                outcome, experiment = self._todo.pop(0)
                log.info(f"[{total - len(self._todo)}/{total}] {outcome.run}")
                with _recording_failure(outcome):
                    outcome.result = experiment.complete(experiment.new_model())
                    outcome.fresh = True
        return self.outcomes

    def plan(self, estimate: bool = True) -> None:
        """Find the runs that are left and can work, and prepare their videos."""
        plan, preparation = Plan(timed=estimate), self.workspace.preparation
        for outcome, experiment, model in self._unfinished():
            with _recording_failure(outcome):
                plan.add(outcome.run.recipe.partition("/")[0], experiment, model)
                self._todo.append((outcome, experiment))
        if not self._todo:
            return
        if estimate:
            counts = f"{len(self._todo)} of {len(self.outcomes)} runs to do."
            log.info(f"{counts} {plan.estimate(preparation)}")
        preparation.prepare(plan.required, plan.workers)

    def _unfinished(self) -> list[tuple[Outcome, Experiment, AntiSpoofingModule]]:
        """Each with its recipe's model. One message lists all missing pretrained models."""
        left, models, needs = [], {}, []
        for outcome in self.outcomes:
            with _recording_failure(outcome):
                recipe = outcome.run.recipe
                experiment = Experiment(outcome.run.config, self.workspace, self.replace)
                outcome.result = on_main(experiment.stored_result)
                if outcome.pending and recipe not in models:
                    models[recipe] = experiment.new_model()
                    needs += models[recipe].downloads(experiment.data.depth_folder)
                if outcome.pending:
                    left.append((outcome, experiment, models[recipe]))
        fetch(needs)
        return left

    def _hardware(self) -> dict[str, Any]:
        trainers = [outcome.run.config.settings["trainer"] for outcome in self.outcomes]
        if len({(str(trainer["devices"]), trainer["num_nodes"]) for trainer in trainers}) > 1:
            raise InputError(
                "The grid's recipes or variants ask for different devices. Set --trainer.devices "
                "and --trainer.num_nodes for all."
            )
        return trainers[0]


@contextmanager
def _recording_failure(outcome: Outcome) -> Iterator[None]:
    folder = outcome.run.config.run_dir
    try:
        yield
        for name in (TRACEBACK, FAILURE):
            (folder / name).unlink(missing_ok=True)
    except Exception as error:
        if isinstance(unmasked(error), NOT_THE_RUNS_FAULT) or is_full_disk(unmasked(error)):
            raise
        if not is_shared(error):  # A rank that has failed alone cannot go on with the others.
            raise
        if isinstance(error, InputError):
            outcome.error = str(error)
            log.warning(outcome.error)
        else:
            write_text(folder / TRACEBACK, traceback.format_exc())
            outcome.error = f"{type(error).__name__}: {error}"
            log.warning(
                f"{outcome.error}. See {folder / TRACEBACK}; the same command tries this run again."
            )
