"""Running a grid: the work that is left and its time, and then each run.

Finished runs are kept, and a failed one stops no other.
"""

import logging
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from data_modules.cache.store import Cached
from data_modules.catalog.records import Record
from data_modules.errors import InputError
from data_modules.storage.downloads import fetch
from data_modules.storage.files import BusyError, write_text
from lightning_fas.console import SIGNALS, is_full_disk, unmasked
from lightning_fas.inference.detector import face_crops_of
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.protocols.estimate import Estimate
from lightning_fas.protocols.grid import Grid, Run
from lightning_fas.runs.folder import ChangedError
from lightning_fas.training.experiment import Experiment
from lightning_fas.training.ranks import connected, is_shared, on_main
from lightning_fas.training.stages import OutOfTimeError
from lightning_fas.training.workspace import Workspace

log = logging.getLogger(__name__)

TRACEBACK, FAILURE = "error.log", "failure.txt"
NOT_THE_RUNS_FAULT = (ChangedError, BusyError, OutOfTimeError, *SIGNALS)
"""These stop the grid, as going on would replace the folder's table with one of failures."""


class Plan:
    """Every recipe's entries are merged, so that each video is decoded once."""

    def __init__(self, timed: bool) -> None:
        self.estimate = Estimate() if timed else None
        self.required: dict[Record, list[Cached]] = {}
        self.workers: int | None = None
        self._records: dict[object, Record] = {}

    def add(self, recipe: str, experiment: Experiment, model: AntiSpoofingModule) -> None:
        """Add a run, or raise what would stop it. Timing it changes the weights of `model`."""
        stages, data = experiment.check(model), experiment.data
        if self.estimate:
            self.estimate.add(recipe, experiment, model, stages)
        required = data.required_entries()
        for record in data.splits.test:  # To count those that would be unsure.
            required[record].append(face_crops_of(model))
        for record, products in required.items():
            first = self._records.setdefault((record.root, record.path, record.boxes), record)
            self.required[first] = list(dict.fromkeys([*self.required.get(first, ()), *products]))
        self.workers = data.num_workers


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
                plan.add(outcome.run.recipe, experiment, model)
                self._todo.append((outcome, experiment))
        if not self._todo:
            return
        if plan.estimate:
            counts = f"{len(self._todo)} of {len(self.outcomes)} runs to do."
            log.info(f"{counts} {plan.estimate.describe(preparation, plan.required, plan.workers)}")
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
