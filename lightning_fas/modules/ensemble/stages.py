"""The ensemble's stages: what each depends on, and the LightningModule that trains it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn
from torch.optim import SGD, Adam, Optimizer

from data_modules.inputs import Inputs
from data_modules.segments import Segments
from data_modules.transforms.synthesis import BlendViews
from data_modules.transforms.views import Batch
from lightning_fas.modules.base import AntiSpoofingModule, Schedule
from lightning_fas.modules.ensemble.network import Cell, ImageClassifier, SequenceClassifier
from lightning_fas.modules.scoring import Prediction

HEAD_RATE_FACTOR = 10


@dataclass(frozen=True)
class CnnPlan:
    """All that a CNN's stage depends on, so that ablations with equal plans share it."""

    alpha: float
    segments: Segments
    fill_border: bool
    backbone: str
    pretrained: bool
    optimizer: Literal["sgd", "adam"]
    learning_rate: float
    schedule: Schedule
    patience: int | None
    folds: range

    @property
    def name(self) -> str:
        return f"cnn-{self.alpha:g}"

    def views(self) -> BlendViews:
        return BlendViews([self.alpha], self.fill_border)


@dataclass(frozen=True)
class SequencePlan:
    """The same for a base model or the meta-model."""

    name: str
    cell: Cell
    units: int
    learning_rate: float
    patience: int | None
    window: int
    folds: range
    clip: float | None = None


class CnnStage(AntiSpoofingModule):
    """Fine-tunes a CNN on single segments, blended at one alpha."""

    def __init__(self, network: ImageClassifier, plan: CnnPlan) -> None:
        inputs = Inputs(plan.segments, plan.views())
        super().__init__(inputs, plan.learning_rate, plan.schedule, plan.patience)
        self.network, self.optimizer_name = network, plan.optimizer

    def forward(self, batch: Batch) -> Prediction:
        return Prediction(*self.network(batch["image"][:, 0]))

    def optimizer(self) -> Optimizer:
        new = [*self.network.head.parameters(), *self.added_losses.parameters()]
        groups = [
            {"params": self.network.backbone.parameters(), "lr": self.learning_rate},
            {"params": new, "lr": self.learning_rate * HEAD_RATE_FACTOR},
        ]
        return SGD(groups, momentum=0.9) if self.optimizer_name == "sgd" else Adam(groups)


class SequenceStage(AntiSpoofingModule):
    """Trains a base model on a CNN's features, or the meta-model on the outputs of `bases`."""

    def __init__(
        self,
        network: SequenceClassifier,
        plan: SequencePlan,
        inputs: Inputs,
        bases: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__(inputs, plan.learning_rate, patience=plan.patience)
        self.network, self.clip = network, plan.clip
        self.bases = list(bases)  # A plain list keeps them out of what this stage trains and saves.

    def forward(self, batch: Batch) -> Prediction:
        """`features` is (B, T, CNNs, D)."""
        features, length = batch["features"].unbind(2), batch["length"]
        if not self.bases:
            return Prediction(*self.network(features[0], length))
        with torch.no_grad():
            logits = [base(own, length)[0] for base, own in zip(self.bases, features, strict=True)]
        return Prediction(*self.network(torch.stack(logits, dim=-1).sigmoid(), length))

    def on_fit_start(self) -> None:
        super().on_fit_start()
        for base in self.bases:
            base.to(self.device)

    def optimizer(self) -> Optimizer:
        return Adam(self.parameters(), self.learning_rate)

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: Any = None,
        gradient_clip_algorithm: Any = None,
    ) -> None:
        limit = self.clip if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)
