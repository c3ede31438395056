"""The base of every model: all that it needs in order to train rightly, in any Trainer."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim import Adam, Optimizer
from torch.optim.lr_scheduler import MultiStepLR, OneCycleLR, ReduceLROnPlateau

from data_modules.catalog.records import DEV, TRAIN, Record
from data_modules.datamodule import AntiSpoofingData
from data_modules.depth.maps import FaceMesh
from data_modules.errors import InputError
from data_modules.inputs import Inputs
from data_modules.numerics import seeded
from data_modules.storage.downloads import Download, fetch
from data_modules.transforms.views import Batch
from lightning_fas.modules.callbacks import ONLY_STAGE, training_callbacks
from lightning_fas.modules.gathering import valid_steps
from lightning_fas.modules.probes import Probe, whole_model_probes
from lightning_fas.modules.scoring import DEV_LOSS, Prediction, ScoringModule
from lightning_fas.networks.backbone import HubWeights, backbones_of

Schedule = Literal["constant", "plateau", "cosine"]
PLATEAU = 20


@dataclass(frozen=True)
class StepDecay:
    """A schedule that multiplies the rate by `factor` at each of these shares of the training."""

    factor: float
    at: Sequence[float]

    def __post_init__(self) -> None:
        if not all(0 < share <= 1 for share in self.at):
            raise InputError(f"The rate is lowered at shares of the training, not at {self.at}.")


class Loss(nn.Module):
    """Named in a recipe's `losses`, it is added in every stage that trains on pictures.

    Its own weights are trained too, and are not kept in the model file.
    """

    def forward(self, prediction: Prediction, batch: Batch) -> Tensor:
        """A weighted scalar. To compare samples across devices, pass them through `whole_batch`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Stage:
    """One Trainer's share of a model's training."""

    name: str
    module: "AntiSpoofingModule"
    """The model itself, or a module that holds the part of it to train."""
    records: set[Record] | None = None
    """The training videos to use; by default all."""
    settings: object = None
    """All that it depends on, so that variants can share it; by default the model's settings."""

    @property
    def reads_pictures(self) -> bool:
        """False if it trains on the features of an earlier stage."""
        return all(encoder.published for encoder in self.module.inputs.encoders)

    def feed(self, data: AntiSpoofingData) -> AntiSpoofingData:
        return data.copy_with(stage=self.name, subset=self.records)


class AntiSpoofingModule(ScoringModule):
    """Trains, validates and scores. A subclass gives its `inputs` and a `forward`.

    Args:
        inputs: What the DataModule feeds the model.
        learning_rate: Of the optimiser, which is Adam unless `optimizer` is overridden.
        schedule: plateau divides the rate by ten after 20 validations without a better dev loss.
        patience: Stop after this many validations without a better dev loss.
        weight_decay: Adam's L2 penalty.
    """

    def __init__(
        self,
        inputs: Inputs,
        learning_rate: float = 3e-4,
        schedule: Schedule | StepDecay = "constant",
        patience: int | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(inputs)
        if min(learning_rate, weight_decay) < 0:
            raise InputError("A learning rate or a weight decay cannot be negative.")
        self.learning_rate, self.schedule, self.patience = learning_rate, schedule, patience
        self.weight_decay = weight_decay
        self.added_losses = nn.ModuleList()
        self.training_parts = nn.ModuleDict()
        self.automatic_optimization = not self._overrides("update_step")
        self.num_sources = 0
        """How many datasets it is trained on, once that is known."""
        self.unchecked_losses: list[tuple[int, list[str], Tensor]] = []
        """Each step's terms. Looking at them at once would make the CPU wait for the GPU."""
        self._schedulers: list[Any] = []

    # What a method may override, beside `forward`.

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        """Weighted terms by name. Their sum is minimised, and each is logged."""
        logits = prediction.logits.float()
        labels, weights = batch["label"], torch.ones_like(logits)
        if "length" in batch:  # Each window counts once, however long it is.
            labels = labels[:, None].expand_as(logits)
            weights = valid_steps(batch, logits) / batch["length"][:, None]
        total = binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
        return {"classification": total / len(logits)}

    def optimizer(self) -> Optimizer | Sequence[Optimizer]:
        """One optimiser or several, each of which follows the `schedule`."""
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        # Lightning cannot clip gradients for a fused optimiser under mixed precision.
        fused = not self.trainer.gradient_clip_val
        return Adam(weights, self.learning_rate, weight_decay=self.weight_decay, fused=fused)

    def update_step(self, batch: Batch) -> None:
        """Lightning's manual optimisation. It runs if overridden, or with several optimisers."""
        optimizers: Any = self.optimizers()
        self.zero_grad()
        self.manual_backward(self.total_loss(self(batch), batch))
        for optimizer in optimizers:
            optimizer.step()

    def configure_sources(self, count: int) -> None:
        """Build the layers that depend on the number of sources, before training or loading."""

    def configure_training_parts(self) -> Mapping[str, nn.Module]:
        """Layers that only training needs. They become `training_parts`, which model.ckpt omits."""
        return {}

    def configure_stages(self, data: AntiSpoofingData) -> list[Stage]:
        """The stages of training, in order. This may be called before `data` is prepared."""
        return [Stage(ONLY_STAGE, self)]

    def explanation_probes(self, batch: Batch, step: int) -> list[Probe]:
        """The rows of an explanation of the one sample in `batch`, at `step` of a window."""
        return whole_model_probes(self, batch, step)

    # What a method or its user may call.

    @property
    def progress(self) -> float:
        """The share of the training steps that is done, from 0 to 1."""
        return self.global_step / self._total_steps()

    def total_loss(self, prediction: Prediction, batch: Batch) -> Tensor:
        """The sum of `losses` and of a recipe's added losses. Each term is logged."""
        losses = self.losses(prediction, batch)
        for loss in self.added_losses:
            name = type(loss).__name__
            losses[name] = losses.get(name, 0) + loss(prediction, batch)
        terms = torch.stack(list(losses.values()))
        self.unchecked_losses.append((self.global_step, list(losses), terms.detach()))
        total = terms.sum()
        logged = {f"train/{name}": loss for name, loss in {"loss": total, **losses}.items()}
        self.log_dict(logged, on_step=False, on_epoch=True, sync_dist=True, batch_size=1)
        return total

    def descend(self, optimizer: Optimizer, loss: Tensor) -> None:
        """One optimiser's step on `loss`, for an `update_step`."""
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()

    def fit_stages(self, data: AntiSpoofingData, new_trainer: Callable[[str], Trainer]) -> Trainer:
        """Train each stage with the Trainer made for its name, and set the threshold.

        Returns the Trainer that set it, whose `save_checkpoint` saves the whole model.
        """
        for stage in self.begin_training(data):
            new_trainer(stage.name).fit(stage.module, datamodule=stage.feed(data))
            self.training_record.stages[stage.name] = stage.module.training_record.stages[
                stage.name
            ]
        trainer = new_trainer("threshold")
        trainer.validate(self, datamodule=data, verbose=False)
        return trainer

    def begin_training(self, data: AntiSpoofingData) -> list[Stage]:
        """Prepare `data`, put it on the model's record, and return the stages to train."""
        self.check_data(data)
        data.prepare((TRAIN, DEV))
        self.inputs, self.threshold = data.inputs, math.nan
        self.training_record.add_training(data)
        self.to_channels_last()  # Also the parts whose stages turn out to be done already.
        return self.configure_stages(data)

    def check_data(self, data: AntiSpoofingData) -> None:
        """Fit the model and `data` to each other, or say why they do not fit."""
        data.set_inputs(self.inputs)
        if self.inputs.encoders and not self.inputs.copies and data.augments:
            raise InputError(
                "Cached features are augmented only through model.cached_copies. Raise it, or set "
                "data.flip, rotation, jitter and camera to 0."
            )
        self._set_sources(len(data.sources))

    def downloads(self, depth_dir: object = None) -> list[Download]:
        """The pretrained models that training needs: backbones, and a mesh if no maps are given."""
        backbones = [HubWeights.of(each.name) for each in backbones_of(self) if each.needs_weights]
        return [*backbones, *([FaceMesh()] if self.inputs.depth and not depth_dir else [])]

    # Lightning's hooks.

    def configure_callbacks(self) -> list[Callback]:
        if self.trainer.state.fn != "fit":
            return []
        if self.trainer.strategy.root_device.type == "mps":
            raise InputError(
                "On Apple's MPS, torch can compute wrong gradients for these networks. Train with "
                "accelerator set to cpu."
            )
        if self._overrides("configure_stages") and not self.datamodule.stage:
            raise InputError(
                f"{type(self).__name__} trains in stages, each with a Trainer of its own. Call "
                "model.fit_stages(data, lambda stage: Trainer(max_steps=...))."
            )
        return training_callbacks(self.trainer, self.patience)

    def prepare_data(self) -> None:
        fetch(HubWeights.of(each.name) for each in backbones_of(self) if each.needs_weights)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self._set_sources(len(self.datamodule.sources))
        if stage == "fit" and not self.training_parts:
            with seeded(torch.initial_seed(), "training parts"):
                self.training_parts.update(self.configure_training_parts())
        for backbone in backbones_of(self):
            backbone.load_pretrained()
        super().setup(stage)

    def on_fit_start(self) -> None:
        if not self.datamodule.stage:
            self.begin_training(self.datamodule)
        if not self.training:  # Lightning keeps the mode that it finds, as a Detector left it.
            self.train()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._set_sources(len(self.training_record.training.get("sources", ())))
        weights = checkpoint["state_dict"]
        if not any(name.startswith("training_parts.") for name in weights):
            self.training_parts.clear()
        unused = tuple(f"{n}." for n in ("added_losses", "training_parts") if not getattr(self, n))
        for name in [name for name in weights if name.startswith(unused)]:
            del weights[name]

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor | None:
        if not self.num_sources:
            raise InputError(f"{type(self).__name__}.setup must call super().setup(stage).")
        if self.automatic_optimization:
            return self.total_loss(self(batch), batch)
        self.update_step(batch)
        for scheduler in self._schedulers if self.schedule != "plateau" else ():
            scheduler.step()
        return None

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        trainer = self.trainer
        if self.schedule == "plateau" and trainer.state.fn == "fit" and not trainer.sanity_checking:
            for scheduler in self._schedulers:
                scheduler.step(self.dev_loss)

    def configure_optimizers(self) -> Any:
        made = self.optimizer()
        optimizers = [made] if isinstance(made, Optimizer) else list(made)
        if len(optimizers) > 1:
            self.automatic_optimization = False
            if self.trainer.gradient_clip_val or self.trainer.accumulate_grad_batches > 1:
                raise InputError("With several optimisers, clip or accumulate in update_step.")
        configs = [self._scheduler(each) for each in optimizers if self.schedule != "constant"]
        self._schedulers = [config["scheduler"] for config in configs]
        return optimizers, configs if self.automatic_optimization else self._schedulers

    def _scheduler(self, optimizer: Optimizer) -> dict[str, Any]:
        if self.schedule == "plateau":
            # We step it after each validation. Lightning would do so only after it has saved the
            # epoch's checkpoint, so a resumed run would lose that step.
            plateau = ReduceLROnPlateau(optimizer, patience=PLATEAU - 1, threshold=0, eps=0)
            return {"scheduler": plateau, "monitor": DEV_LOSS, "frequency": sys.maxsize}
        steps = self._total_steps()
        if isinstance(self.schedule, StepDecay):
            milestones = [math.ceil(share * steps) for share in self.schedule.at]
            decay = MultiStepLR(optimizer, milestones, self.schedule.factor)
            return {"scheduler": decay, "interval": "step"}
        rates, length = [group["lr"] for group in optimizer.param_groups], max(20, steps + 1)
        cosine = OneCycleLR(optimizer, rates, length, pct_start=0.1, cycle_momentum=False)
        return {"scheduler": cosine, "interval": "step"}

    def _total_steps(self) -> int:
        if math.isinf(steps := self.trainer.estimated_stepping_batches) or steps < 0:
            raise InputError("This model's schedule needs the trainer's max_steps or max_epochs.")
        return int(steps)

    def _set_sources(self, count: int) -> None:
        if count and count != self.num_sources:
            self.num_sources = count
            with seeded(torch.initial_seed(), "sources"):
                self.configure_sources(count)

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(AntiSpoofingModule, method)
