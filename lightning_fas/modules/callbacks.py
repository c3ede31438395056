"""The callbacks that every model brings to the Trainer that fits it."""

import math
from contextlib import ExitStack
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.plugins import TorchSyncBatchNorm
from pytorch_lightning.strategies import DDPStrategy
from timm.layers import convert_sync_batchnorm
from torch import nn

from data_modules.devices import device_name
from data_modules.errors import InputError
from data_modules.numerics import seeded
from lightning_fas.modules.checkpoint import pack_scores, unpack_scores
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.scoring import DEV_LOSS

ONLY_STAGE = "training"


def training_callbacks(trainer: Trainer, patience: int | None) -> list[Callback]:
    """An `EarlyStopping` of the user's on the dev loss takes the place of `patience`."""
    ours = [StrategySettings(), EpochSeeds(), OneStepPerBatch(), FiniteLoss(), BestWeights()]
    theirs = trainer.early_stopping_callbacks
    if not patience or any(stop.monitor == DEV_LOSS for stop in theirs):
        return ours
    stop = EarlyStopping(DEV_LOSS, patience=patience, strict=False, check_on_train_epoch_end=False)
    return [*ours, stop, *theirs]  # Lightning would drop theirs for being of the same type.


class BestWeights(Callback):
    """Ends training with the weights that had the least dev loss, and with their threshold.

    They travel inside every checkpoint, so a kill cannot leave a resumed run without them.
    """

    def __init__(self) -> None:
        self.best: dict[str, Any] = {"loss": math.inf}
        self.history: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best, self.history = state_dict["best"], state_dict["history"]

    def on_train_batch_start(self, trainer: Trainer, module: Any, *_: Any) -> None:
        module.threshold = math.nan  # It belongs to the weights that this step replaces.

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # Makes Lightning validate the last, unfinished epoch.

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        if (loss := module.dev_loss) < self.best["loss"]:
            weights = {name: t.to("cpu", copy=True) for name, t in module.state_dict().items()}
            self.best = {"loss": loss, "step": trainer.global_step, "weights": weights}
            record = module.training_record
            self.best |= pack_scores(record.dev) | {"new_camera": record.new_camera}
        self._report(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        figures = {name: float(value) for name, value in trainer.callback_metrics.items()}
        if figures:  # A resumed run may end its last epoch once more.
            self.history.append({"step": trainer.global_step, **figures})

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if "weights" in self.best:  # The user may have turned validation off.
            module.load_state_dict(self.best["weights"])
            module.training_record.dev = unpack_scores(self.best)
            module.training_record.new_camera = self.best["new_camera"]
            if not module.datamodule.stage:  # After stages, the whole model is validated.
                module.ensure_threshold()
        self._report(trainer, module)

    def _report(self, trainer: Trainer, module: Any) -> None:
        sample = module.datamodule.dev_sample
        module.training_record.stages[module.datamodule.stage or ONLY_STAGE] = {
            "dev_sample_videos": sample and sum(map(bool, sample)),
            "best_step": self.best.get("step", trainer.global_step),
            "steps": trainer.global_step,
            "world_size": trainer.world_size,
            "device": device_name(trainer.strategy.root_device),
            "precision": trainer.precision,
            "history": self.history,
        }


class FiniteLoss(Callback):
    """Stops training whose loss has turned NaN, and names the term and the step."""

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        module.unchecked_losses.clear()

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        if not trainer.sanity_checking:
            self.on_train_epoch_end(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        steps, module.unchecked_losses = module.unchecked_losses, []
        if not steps:
            return
        # Judged over all ranks, so that they stop together.
        finite = (
            whole_batch(torch.cat([terms for *_, terms in steps])[None]).sum(0).isfinite().cpu()
        )
        by_step = finite.split([len(names) for _, names, _ in steps])
        broken = [(*step[:2], ok) for step, ok in zip(steps, by_step, strict=True) if not ok.all()]
        # In float16 a step may overflow now and then, and the gradient scaler skips it.
        allowed = len(steps) // 2 if trainer.precision == "16-mixed" else 0
        if len(broken) > allowed:
            step, names, ok = broken[0]
            terms = ", ".join(name for name, fine in zip(names, ok, strict=True) if not fine)
            raise InputError(
                f"The loss ({terms}) is NaN or infinite at step {step}. Lower the learning rate or "
                "set --trainer.precision 32-true."
            )


class EpochSeeds(Callback):
    """Seeds each epoch and rank apart, so that resuming between epochs changes nothing."""

    def __init__(self) -> None:
        self.seeding = ExitStack()

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        data = module.datamodule
        self.seeding.enter_context(
            seeded(data.seed, data.stage or ONLY_STAGE, trainer.global_step, trainer.global_rank)
        )

    def on_train_epoch_end(self, *_: Any) -> None:
        self.seeding.close()

    on_exception = on_train_epoch_end  # type: ignore[assignment]


class OneStepPerBatch(Callback):
    """Under manual optimisation Lightning would count each optimiser's step in `max_steps`."""

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self.steps = trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.total
        self.before = self.steps.completed

    def on_before_optimizer_step(self, *_: Any) -> None:
        self.steps.completed = self.before

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if not module.automatic_optimization:
            self.steps.completed = self.before + 1


class TimmSyncBatchNorm(TorchSyncBatchNorm):
    """timm's batch norms also hold an activation, which torch's conversion would silently drop."""

    def apply(self, model: nn.Module) -> nn.Module:
        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        """Reverting would drop it too, and outside training the layers already behave alike."""
        return model


class StrategySettings(Callback):
    """Two settings without which DDP fails a model. Lightning takes them only from the Trainer."""

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        strategy = trainer.strategy
        if not isinstance(strategy, DDPStrategy):
            return
        if type(strategy._layer_sync) is TorchSyncBatchNorm:
            strategy._layer_sync = TimmSyncBatchNorm()
        if not module.automatic_optimization:  # Each backward pass may reach only some weights.
            strategy._ddp_kwargs.setdefault("find_unused_parameters", True)
