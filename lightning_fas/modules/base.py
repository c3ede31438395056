"""The base of every model."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim import Adam, Optimizer
from torch.optim.lr_scheduler import OneCycleLR

from data_modules.errors import InputError
from data_modules.inputs import Inputs
from data_modules.transforms.views import Batch
from lightning_fas.evaluation.metrics import Scores, balanced_cross_entropy
from lightning_fas.modules.allocator import keep_freed_memory
from lightning_fas.modules.gathering import VideoRows, valid_steps, video_mean, whole_batch
from lightning_fas.modules.precision import full_precision

Schedule = Literal["constant", "plateau", "cosine"]
DEV_LOSS = "dev/loss"


@dataclass
class Prediction:
    """What a model makes of a batch. For a batch of windows, shapes start (B, T)."""

    logits: Tensor
    """(B,); higher is live."""
    embedding: Tensor
    """(B, D): the features that the logits were read from."""
    parts: dict[str, Tensor] = field(default_factory=dict)
    """Logits of the sub-models in `part_names`, which get figures of their own."""
    extras: dict[str, Tensor] = field(default_factory=dict)
    """Anything else that the losses need."""


class Loss(nn.Module):
    """Named in a recipe's `losses`, it is added in every stage that trains on pictures.

    Its own weights are trained too, and are not kept in the model file.
    """

    def forward(self, prediction: Prediction, batch: Batch) -> Tensor:
        """A weighted scalar. To compare samples across devices, pass them through `whole_batch`."""
        raise NotImplementedError


class AntiSpoofingModule(LightningModule):
    """Trains, validates and scores. A subclass gives its `inputs` and a `forward`.

    Args:
        inputs: What the DataModule feeds the model; None for a model over cached features.
        learning_rate: Of the optimiser, which is Adam unless `optimizer` is overridden.
        schedule: plateau divides the rate by ten after 20 validations without a better dev loss.
        patience: Stop after this many validations without a better dev loss.
    """

    part_names: tuple[str, ...] = ()

    def __init__(
        self,
        inputs: Inputs | None,
        learning_rate: float = 3e-4,
        schedule: Schedule = "constant",
        patience: int | None = None,
    ) -> None:
        super().__init__()
        if learning_rate < 0:
            raise InputError(f"A learning rate cannot be {learning_rate}.")
        self._inputs = inputs
        self.learning_rate, self.schedule, self.patience = learning_rate, schedule, patience
        self.threshold = math.nan
        """Scores at or above it are accepted as live. Set from dev data after training."""
        self.dev_rows = VideoRows()
        self.added_losses = nn.ModuleList()

    @property
    def reads_pictures(self) -> bool:
        return self._inputs is not None

    @property
    def inputs(self) -> Inputs:
        assert self._inputs is not None, "this model reads cached features"
        return self._inputs

    def forward(self, batch: Batch) -> Prediction:
        raise NotImplementedError

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        """Weighted terms by name. Their sum is minimised, and each is logged."""
        logits = prediction.logits.float()
        labels, weights = batch["label"], torch.ones_like(logits)
        if "length" in batch:  # Each window counts once, however long it is.
            labels = labels[:, None].expand_as(logits)
            weights = valid_steps(batch, logits) / batch["length"][:, None]
        total = binary_cross_entropy_with_logits(logits, labels, weights, reduction="sum")
        return {"classification": total / len(logits)}

    def optimizer(self) -> Optimizer:
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        # Lightning cannot clip gradients for a fused optimiser under mixed precision.
        return Adam(weights, self.learning_rate, fused=not self.trainer.gradient_clip_val)

    def for_speed(self) -> Self:
        """Call before running the model. It changes results only by rounding."""
        keep_freed_memory()
        return self.to(memory_format=torch.channels_last)

    def score(self, batch: Batch) -> Tensor:
        """Float32 rows of the logit and then each part's logit: (B, K) or (B, T, K)."""
        with full_precision(self.device):
            prediction = self(batch)
        parts = [prediction.parts[name] for name in self.part_names]
        return torch.stack([prediction.logits, *parts], dim=-1)

    def embed(self, batch: Batch) -> Tensor:
        with full_precision(self.device):
            return self(batch).embedding

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        prediction = self(batch)
        losses = self.losses(prediction, batch)
        for loss in self.added_losses:
            name = type(loss).__name__
            losses[name] = losses.get(name, 0) + loss(prediction, batch)
        total = torch.stack(list(losses.values())).sum()
        # Judged over all ranks, so that they stop together.
        finite = whole_batch(torch.stack(list(losses.values())).detach()[None]).sum(0).isfinite()
        if not finite.all():
            broken = ", ".join(name for name, ok in zip(losses, finite, strict=True) if not ok)
            raise InputError(
                f"The loss ({broken}) is NaN or infinite at step {self.global_step}. Lower the "
                "learning rate or set --trainer.precision 32-true."
            )
        logged = {f"train/{name}": loss for name, loss in {"loss": total, **losses}.items()}
        self.log_dict(logged, on_step=False, on_epoch=True, sync_dist=True, batch_size=1)
        return total

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        logits = self.score(batch)[..., 0]
        labels = batch["label"].view(-1, *[1] * (logits.dim() - 1)).expand_as(logits)
        self.dev_rows.update(batch, torch.stack([logits, labels], dim=-1))

    def on_validation_epoch_end(self) -> None:
        logits, labels = np.stack([video_mean(rows) for rows in self.dev_rows.drain()]).T
        if not np.isfinite(logits).all():
            raise InputError("The model's dev scores are NaN. Lower the learning rate.")
        dev = Scores(logits, labels == 1)
        figures = {DEV_LOSS: balanced_cross_entropy(dev), "dev/eer": dev.eer, "dev/auc": dev.auc}
        self.log_dict({name: float(value) for name, value in figures.items()})

    def configure_optimizers(self) -> Any:
        optimizer = self.optimizer()
        if self.schedule != "cosine":  # A plateau is seen, and acted on, where the best is kept.
            return optimizer
        rates = [group["lr"] for group in optimizer.param_groups]
        steps = max(20, int(self.trainer.estimated_stepping_batches) + 1)
        cosine = OneCycleLR(optimizer, rates, steps, pct_start=0.1, cycle_momentum=False)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cosine, "interval": "step"}}
