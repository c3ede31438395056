"""Running, resuming or skipping one stage of training."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins import TorchCheckpointIO

from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.numerics import seeded
from data_modules.storage.files import owned
from lightning_fas.evaluation.conventions import OBSERVED
from lightning_fas.modules import Loss, Stage
from lightning_fas.modules.building import build
from lightning_fas.modules.callbacks import ONLY_STAGE
from lightning_fas.modules.checkpoint import read_tensors, save_tensors
from lightning_fas.tracking.session import Session, StageLogger, Throughput
from lightning_fas.training.config import Config
from lightning_fas.training.observer import TargetObserver
from lightning_fas.training.ranks import held_by_main, in_lockstep, on_main
from lightning_fas.training.trainers import new_trainer


class OutOfTimeError(InputError):
    """`--trainer.max_time` has passed, and a stage is not finished."""


class Resumable(Checkpoint):
    """Saves a resume point between epochs.

    Epochs may pass without one, to keep saving under a tenth of the time. The first epoch to end
    after the `deadline` is saved, and stops the command.
    """

    def __init__(self, path: Path, deadline: float) -> None:
        self.path, self.deadline = path, deadline
        self.due = 0.0

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs:
            return
        start = time.time()
        due, late = trainer.strategy.broadcast((start >= self.due, start >= self.deadline))
        if due or late:
            trainer.save_checkpoint(self.path, weights_only=False)
            self.due = time.time() + 10 * (time.time() - start)
        if late:
            raise OutOfTimeError(
                f"--trainer.max_time has passed at step {trainer.global_step}, and training is not "
                "finished. The same command continues from here."
            )


class ResumeBetweenEpochs(Callback):
    """Given a step limit, Lightning takes any checkpoint for the middle of an epoch.

    It would spend the next epoch finishing it, so the limit is hidden while the loop is restored.
    """

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        self.max_steps, trainer.fit_loop.epoch_loop.max_steps = trainer.max_steps, -1

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        trainer.fit_loop.epoch_loop.max_steps = self.max_steps


log = logging.getLogger(__name__)

BEST, RESUME = "best.pt", "resume.ckpt"


@dataclass
class StageRunner:
    """Gives each stage an ordinary Trainer, and a folder that keeps its progress."""

    config: Config
    data: AntiSpoofingData
    session: Session
    deadline: float = math.inf
    observed: str | None = None
    first_states: dict[int, dict[str, Any]] = field(default_factory=dict)

    def train(self, stage: Stage, place: Path) -> dict[str, Any]:
        """Leave the stage's module with its best weights, and return its history and best step.

        The stage that is named `observed` also returns its observer's figures.
        """
        module, settings = stage.module, self.config.settings
        if stage.reads_pictures:
            with seeded(settings["seed_everything"], stage.name):
                module.added_losses.extend(build(Loss, spec) for spec in settings["losses"])
        notice = f"Waiting for another job, which is at the shared stage {place.name}."
        with held_by_main(owned(place, notice=notice)):
            if report := load_tensors(place / BEST):
                log.info(f"{stage.name}: already trained.")
                module.load_state_dict(report.pop("weights"))
                self._log_again(stage.name, report["history"])
            else:
                report = self._fit(stage, place)
                module.training_parts.clear()
                content = {"weights": module.state_dict(), **report}
                on_main(lambda: save_tensors(content, place / BEST))
            on_main(lambda: (place / RESUME).unlink(missing_ok=True))
        del module.added_losses[:]
        return report

    def _log_again(self, name: str, history: Sequence[Mapping[str, Any]]) -> None:
        """Another run of the grid may have trained the stage, and logged it as its own."""
        for logger in self._loggers(name):
            for epoch in history:
                figures = {key: value for key, value in epoch.items() if key != "step"}
                logger.log_metrics(figures, epoch["step"] - 1)

    def _loggers(self, name: str) -> list[StageLogger]:
        prefix = "" if name == ONLY_STAGE else name
        return [StageLogger(self.session, prefix)] if self.session.run else []

    def _fit(self, stage: Stage, place: Path) -> dict[str, Any]:
        settings = self.config.settings["trainer"]
        # Lightning's own timer would end the stage as if it were finished.
        changes = {"default_root_dir": settings["default_root_dir"] or str(place), "max_time": None}
        ours: list[Any] = [
            Resumable(place / RESUME, self.deadline),
            Throughput(self.data.batch_size),
        ]
        observer = TargetObserver()
        ours += [observer] * (stage.name == self.observed)
        objects = [ResumeBetweenEpochs(), *ours, *self._loggers(stage.name), *self._users_objects()]
        trainer = new_trainer(settings | changes, stage.name, objects)
        point, resume = load_tensors(place / RESUME), None
        if point:
            resume = place / RESUME
            log.info(f"{stage.name}: continuing from step {point['global_step']}.")
        trainer.strategy.checkpoint_io = StageCheckpoints(point)
        with in_lockstep():
            trainer.fit(stage.module, stage.feed(self.data), ckpt_path=resume)
        if not (report := stage.module.training_record.stages.get(stage.name)):
            raise InputError(
                "No step was trained. Raise --trainer.max_steps or max_epochs, or let the model's "
                "configure_callbacks include those of super()."
            )
        return report | ({OBSERVED: observer.figures} if observer.history else {})

    def _users_objects(self) -> Sequence[Any]:
        """Each stage gets the callbacks' first state, or one's best loss would stop the next."""
        for callback in (each for each in self.config.objects if isinstance(each, Callback)):
            first = self.first_states.setdefault(id(callback), deepcopy(callback.state_dict()))
            if first and not isinstance(callback, Checkpoint):
                callback.load_state_dict(deepcopy(first))
        return self.config.objects


def load_tensors(path: Path) -> dict[str, Any] | None:
    """The file's content, if it exists, as the main rank reads it."""

    def read() -> dict[str, Any] | None:
        if (content := read_tensors(path)) is None:
            raise InputError(f"{path} is damaged. Delete it and run the command again.")
        return content

    return on_main(lambda: read() if path.exists() else None)


class StageCheckpoints(TorchCheckpointIO):
    """Writes files whole or not at all, and resumes from a point that no node needs the file of."""

    def __init__(self, resume_point: dict[str, Any] | None) -> None:
        self.resume_point = resume_point

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        point, self.resume_point = self.resume_point, None
        return point or super().load_checkpoint(path, *args, **kwargs)

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        save_tensors(checkpoint, Path(path))
