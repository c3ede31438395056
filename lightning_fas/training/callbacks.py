"""Choosing a stage's best weights, and making it resumable."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from data_modules.errors import InputError
from data_modules.storage.digests import digest_of
from lightning_fas.modules.base import DEV_LOSS

PLATEAU = 20


def seed_from(*values: object) -> None:
    torch.manual_seed(int(digest_of(*values)[:15], 16))


class OutOfTimeError(InputError):
    """`--trainer.max_time` has passed, and a stage is not finished."""


class Selection(Callback):
    """Keeps the weights with the least dev loss, and acts when it stops falling.

    They travel inside the resume point, so a kill cannot leave the two out of step.
    """

    def __init__(self) -> None:
        self.weights: dict[str, torch.Tensor] = {}
        self.loss, self.step, self.stale = math.inf, 0, 0
        self.history: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("weights", "loss", "step", "stale", "history")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # Makes Lightning validate the last, unfinished epoch.

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.sanity_checking:
            return
        loss = float(trainer.callback_metrics[DEV_LOSS])
        self.stale = 0 if loss < self.loss else self.stale + 1
        if not self.stale:
            self.loss = loss
            self._keep(trainer, module)
        elif module.patience and self.stale >= module.patience:
            trainer.should_stop = True
        elif module.schedule == "plateau" and self.stale % PLATEAU == 0:
            for group in trainer.optimizers[0].param_groups:
                group["lr"] *= 0.1

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        figures = {name: float(value) for name, value in trainer.callback_metrics.items()}
        self.history.append({"step": trainer.global_step, **figures})

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if not self.weights:  # The user turned validation off.
            self._keep(trainer, module)

    def _keep(self, trainer: Trainer, module: Any) -> None:
        self.step = trainer.global_step
        self.weights = {name: t.to("cpu", copy=True) for name, t in module.state_dict().items()}


class Resumable(Callback):
    """Saves a resume point between epochs, and seeds each epoch so that resuming changes nothing.

    Epochs may pass without one, to keep saving under a tenth of the time. The first epoch to end
    after the `deadline` is saved, and stops the command.
    """

    def __init__(self, path: Path, seed: str, deadline: float) -> None:
        self.path, self.seed, self.deadline = path, seed, deadline
        self.due = 0.0
        self.max_steps = -1

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        # Given a step limit, Lightning takes any checkpoint for the middle of an epoch, and spends
        # the next epoch finishing it. So the limit is hidden while the loop is restored.
        self.max_steps, trainer.fit_loop.epoch_loop.max_steps = trainer.max_steps, -1

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        trainer.fit_loop.epoch_loop.max_steps = self.max_steps

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        seed_from(self.seed, trainer.current_epoch, trainer.global_rank)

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
