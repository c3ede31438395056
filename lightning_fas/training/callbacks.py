"""The callbacks that `fit` adds to a model's own: a resume point, and one progress bar."""

import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint

from data_modules.errors import InputError
from data_modules.progress import progress_bar
from lightning_fas.modules.scoring import DEV_LOSS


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


class Progress(Callback):
    def __init__(self, title: str) -> None:
        self.title = title
        self.bar: Any = None

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        self._open(trainer, int(trainer.estimated_stepping_batches), "step", trainer.global_step)

    def on_validation_start(self, trainer: Trainer, *_: Any) -> None:
        if trainer.state.fn != "fit":
            self._open(trainer, int(sum(trainer.num_val_batches)), "batch", 0)

    def on_test_start(self, trainer: Trainer, *_: Any) -> None:
        self._open(trainer, int(sum(trainer.num_test_batches)), "batch", 0)

    def on_predict_start(self, trainer: Trainer, *_: Any) -> None:
        self._open(trainer, int(sum(trainer.num_predict_batches)), "batch", 0)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self.bar is not None:
            self.bar.update(trainer.global_step - self.bar.n)

    def on_validation_end(self, trainer: Trainer, *_: Any) -> None:
        if self.bar is not None and trainer.state.fn == "fit":
            self.bar.set_postfix_str(f"dev loss {trainer.callback_metrics[DEV_LOSS]:.3f}", False)

    def _scored(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self.bar is not None and trainer.state.fn != "fit":
            self.bar.update()

    def _open(self, trainer: Trainer, total: int, unit: str, done: int) -> None:
        if trainer.is_global_zero:
            self.bar = progress_bar(self.title, total, unit, done)

    def _close(self, *_: Any, **__: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = _scored
    teardown = on_exception = _close
