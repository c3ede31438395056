"""The work that is left of a grid."""

from data_modules.cache.preparation import Preparation
from data_modules.cache.store import Cached
from data_modules.catalog.records import Record
from data_modules.storage.digests import digest_of
from lightning_fas.modules import AntiSpoofingModule, StackedEnsemble
from lightning_fas.protocols.estimate import duration, most_steps, preparation_seconds, step_seconds
from lightning_fas.training.experiment import Experiment


class Plan:
    """Every recipe's required are merged, so that each video is decoded once."""

    def __init__(self, timed: bool) -> None:
        self.timed = timed
        self.required: dict[Record, list[Cached]] = {}
        self.workers: int | None = None
        self._records: dict[object, Record] = {}
        self._model: dict[str, AntiSpoofingModule] = {}
        self._step_seconds: dict[str, float] = {}
        self._stage_seconds: dict[str, float] = {}

    def add(self, recipe: str, experiment: Experiment) -> None:
        """Add a run, or raise what would stop it."""
        if recipe not in self._model:
            self._model = {recipe: experiment.new_model()}  # Runs come recipe by recipe.
        model = self._model[recipe]
        experiment.check(model)
        if self.timed:
            self._time(recipe.partition("/")[0], experiment, model)
        for record, products in experiment.data.required_entries().items():
            first = self._records.setdefault((record.root, record.path, record.boxes), record)
            self.required[first] = list(dict.fromkeys([*self.required.get(first, ()), *products]))
        self.workers = experiment.data.num_workers

    def estimate(self, preparation: Preparation) -> str:
        videos, seconds = preparation_seconds(self.required, preparation)
        preparing = f"{duration(seconds)} to prepare {videos} videos, " if videos else ""
        training = duration(sum(self._stage_seconds.values()))
        return f"Estimate: {preparing}about {training} of training in all, at most."

    def _time(self, recipe: str, experiment: Experiment, model: AntiSpoofingModule) -> None:
        """Only the stages that train on pictures count, and a shared one counts once."""
        plans = model.cnn_plans if isinstance(model, StackedEnsemble) else []
        if recipe not in self._step_seconds:
            self._step_seconds[recipe] = step_seconds(
                plans[0].stage() if plans else model, experiment
            )
        for stage in plans or [experiment.settings["model"]]:
            key = digest_of(experiment.stage_folder.name, stage)
            self._stage_seconds[key] = self._step_seconds[recipe] * most_steps(experiment)
