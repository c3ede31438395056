"""Training SA-FAS."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.optim import SGD, Optimizer

from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.transforms.views import Batch, Views
from lightning_fas.losses.groups import source_risks
from lightning_fas.losses.metric import separability
from lightning_fas.modules.base import AntiSpoofingModule, StepDecay
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.scoring import Prediction
from lightning_fas.networks.backbone import Backbone


def aligned(weights: Tensor, rate: float) -> Tensor:
    """Each of (E, D) `weights` turned towards the one least like it, at its own length."""
    unit = normalize(weights, dim=1)
    farthest = unit[(unit @ unit.T).argmin(1)]
    return weights.norm(dim=1, keepdim=True) * normalize(unit.lerp(farthest, rate), dim=1)


class SAFAS(AntiSpoofingModule):
    """Keeps the sources apart, each with a head of its own, and turns the heads to one direction.

    Args:
        backbone: The timm model.
        pretrained: Start it from its pretrained weights.
        crop_size: Side of the face crop, in pixels.
        margin: How much larger than the face the crop is.
        frames: Crops of each video.
        contrast_weight: Weight of the contrastive loss.
        temperature: Of that loss.
        align_after: The share of the training after which every step also aligns the heads.
        align_rate: How far each of those steps turns a head.
        learning_rate: Of SGD.
        weight_decay: Its L2 penalty.
        lower_rate_at: The shares of the training at which the rate is halved.
    """

    def __init__(
        self,
        backbone: str = "resnet18.tv_in1k",
        pretrained: bool = True,
        crop_size: int = 256,
        margin: float = 0.0,
        frames: int = 8,
        contrast_weight: float = 0.1,
        temperature: float = 0.1,
        align_after: float = 0.2,
        align_rate: float = 0.005,
        learning_rate: float = 5e-3,
        weight_decay: float = 5e-4,
        lower_rate_at: Sequence[float] = (0.4, 0.8),
    ) -> None:
        inputs = Inputs(FaceCrops(crop_size, margin, frames), Views(), two_views=True)
        schedule = StepDecay(0.5, lower_rate_at)
        super().__init__(inputs, learning_rate, schedule, weight_decay=weight_decay)
        self.contrast_weight, self.temperature = contrast_weight, temperature
        self.align_after, self.align_rate = align_after, align_rate
        self.backbone = Backbone(backbone, -1, pretrained, crop_size, "mean")

    def configure_sources(self, count: int) -> None:
        self.heads = nn.Linear(self.backbone.channels, count)

    def forward(self, batch: Batch) -> Prediction:
        features = self.backbone(batch["image"])
        logits = self.heads(features).float()
        return Prediction(logits.mean(1), features, extras={"head_logits": logits})

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        own = prediction.extras["head_logits"].gather(1, batch["domain"][:, None])[:, 0]
        labels, domains = whole_batch(batch["label"]), whole_batch(batch["domain"])
        risks = source_risks(whole_batch(own), labels, domains, self.num_sources)
        features = whole_batch(prediction.embedding.float())
        contrast = separability(features, labels, domains, self.temperature)
        return {"classification": risks.sum(), "contrast": self.contrast_weight * contrast}

    def optimizer(self) -> Optimizer:
        return SGD(self.parameters(), self.learning_rate, 0.9, weight_decay=self.weight_decay)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        aligns = self.progress >= self.align_after
        super().optimizer_step(*args, **kwargs)
        if aligns:
            with torch.no_grad():
                self.heads.weight.copy_(aligned(self.heads.weight, self.align_rate))
