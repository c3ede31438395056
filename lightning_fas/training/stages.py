"""Running, resuming or skipping one stage of training."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pytorch_lightning import Trainer

from data_modules.errors import InputError
from data_modules.loading.loaders import VideoLoaders
from data_modules.storage.digests import digest_of
from data_modules.storage.locks import owned
from lightning_fas.modules import AntiSpoofingModule, Loss
from lightning_fas.modules.building import build
from lightning_fas.networks.backbone import backbones_of
from lightning_fas.runs.model_file import save_tensors
from lightning_fas.tracking.logger import StageLogger, Throughput
from lightning_fas.tracking.session import Session
from lightning_fas.training.callbacks import Resumable, Selection, seed_from
from lightning_fas.training.checkpoints import StageCheckpoints, load_tensors
from lightning_fas.training.ranks import held_by_main, in_lockstep, on_main
from lightning_fas.training.trainers import new_trainer

log = logging.getLogger(__name__)

ONLY_STAGE = "training"
BEST, RESUME = "best.pt", "resume.ckpt"

Module = TypeVar("Module", bound=AntiSpoofingModule)


def stage_name(name: str, settings: object) -> str:
    return f"{name}-{digest_of(settings)[:12]}"


@dataclass
class Stages:
    """The stages of a run, each stored under a hash of its own settings.

    `folder` is named by what they all depend on, which no target is among. So runs share stages.
    """

    folder: Path
    trainer: Mapping[str, Any]
    seed: int
    losses: Sequence[Mapping[str, Any]] = ()
    session: Session = field(default_factory=Session)
    deadline: float = math.inf
    reports: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each finished stage's history and best step."""

    def place(self, name: str, settings: object) -> Path:
        return self.folder / stage_name(name, settings)

    def train(
        self, name: str, settings: object, make: Callable[[], Module], data: VideoLoaders
    ) -> Module:
        """The module from `make` with its best weights. `settings` is what else it depends on."""
        place = self.place(name, settings)
        seed_from(self.seed, name)
        module = make()
        if module.reads_pictures:
            module.added_losses.extend(build(Loss, spec) for spec in self.losses)
        with self.lock(place):
            if stage := load_tensors(place / BEST):
                log.info(f"{name}: already trained.")
                self._log_again(name, stage["history"])
            else:
                stage = self._fit(name, module, data, place)
                on_main(lambda: save_tensors(stage, place / BEST))
            on_main(lambda: (place / RESUME).unlink(missing_ok=True))
        module.load_state_dict(stage.pop("weights"))
        del module.added_losses[:]
        self.reports[name] = stage
        return module.eval()

    def lock(self, place: Path) -> AbstractContextManager[None]:
        notice = f"Waiting for another job, which is at the shared stage {place.name}."
        return held_by_main(owned(place, notice=notice))

    def _log_again(self, name: str, history: Sequence[Mapping[str, Any]]) -> None:
        """Another run of the grid may have trained the stage, and logged it as its own."""
        for logger in self._loggers(name):
            for epoch in history:
                figures = {key: value for key, value in epoch.items() if key != "step"}
                logger.log_metrics(figures, epoch["step"] - 1)

    def _loggers(self, name: str) -> list[StageLogger]:
        prefix = "" if name == ONLY_STAGE else name
        return [StageLogger(self.session, prefix)] if self.session.run else []

    def _fit(
        self, name: str, module: AntiSpoofingModule, data: VideoLoaders, place: Path
    ) -> dict[str, Any]:
        data, selection = data.copy_with(seed=self.seed), Selection()
        trainer = self._trainer(name, place, selection, data.batch_size)
        resume = self._start(name, module, data, place / RESUME, trainer)
        with in_lockstep():
            trainer.fit(module.train().for_speed(), data, ckpt_path=resume)
        if not selection.weights:
            raise InputError("No step was trained. Raise --trainer.max_steps or max_epochs.")
        return {
            "weights": selection.weights,
            "best_step": selection.step,
            "steps": trainer.global_step,
            "world_size": trainer.world_size,
            "precision": trainer.precision,
            "history": selection.history,
        }

    def _trainer(self, name: str, place: Path, selection: Selection, batch: int) -> Trainer:
        resumable = Resumable(place / RESUME, f"{self.seed} {name}", self.deadline)
        root = self.trainer["default_root_dir"] or str(place)
        # Lightning's own timer would end the stage as if it were finished.
        settings = {**self.trainer, "default_root_dir": root, "max_time": None}
        callbacks = [selection, resumable, Throughput(batch)]
        return new_trainer(settings, name, callbacks, self._loggers(name))

    def _start(
        self,
        name: str,
        module: AntiSpoofingModule,
        data: VideoLoaders,
        resume: Path,
        trainer: Trainer,
    ) -> Path | None:
        """Set out from the resume point, whose path is returned, or from pretrained weights."""
        point = load_tensors(resume)
        trainer.strategy.checkpoint_io = StageCheckpoints(point)
        if point is None:
            for backbone in backbones_of(module):
                backbone.load_pretrained()
            return None
        data.first_epoch = point["epoch"] + 1
        log.info(f"{name}: continuing from step {point['global_step']}.")
        return resume
