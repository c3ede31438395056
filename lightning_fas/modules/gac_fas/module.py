"""Training GAC-FAS."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import normalize
from torch.nn.utils import parameters_to_vector
from torch.optim import SGD, Optimizer

from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.numerics import full_precision
from data_modules.transforms.views import Batch, Views
from lightning_fas.losses.groups import source_risks
from lightning_fas.losses.metric import separability
from lightning_fas.modules.base import AntiSpoofingModule, StepDecay
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.scoring import Prediction
from lightning_fas.networks.backbone import Backbone

HEAD_SPEED = 10
"""The head's learning rate over the backbone's."""


def ascents(
    weights: Mapping[str, Tensor], gradients: Tensor, radius: float, pull: float
) -> Iterator[dict[str, Tensor]]:
    """θ + ε for each source, where ε = radius · T²g / ‖Tg‖ − pull · Σg.

    `gradients` is (E, P): each source's g over all P `weights`. T is |θ|, but 1 for a bias.
    """
    sizes = (torch.ones_like(w) if n.endswith("bias") else w.abs() for n, w in weights.items())
    scale, total = _flat(sizes).detach(), gradients.sum(0)
    for gradient in gradients:
        step = radius * scale * normalize(scale * gradient, dim=0) - pull * total
        pieces = step.split([weight.numel() for weight in weights.values()])
        yield {
            n: w + piece.view_as(w) for (n, w), piece in zip(weights.items(), pieces, strict=True)
        }


def _flat(tensors: Any) -> Tensor:
    return parameters_to_vector(tensor.contiguous() for tensor in tensors)


class GACFAS(AntiSpoofingModule):
    """Seeks a minimum that is flat for every source, by a further pass for each source.

    Args:
        backbone: The timm model.
        pretrained: Start it from its pretrained weights.
        crop_size: Side of the face crop, in pixels.
        margin: How much larger than the face the crop is.
        frames: Crops of each video.
        scale: The logit is this many times the cosine of the features and the head.
        contrast_weight: Weight of the contrastive loss.
        temperature: Of that loss.
        radius: How far each source's ascent goes, relative to the weights' sizes.
        pull: How much of all sources' gradient is taken from each ascent.
        head_alone: The share of the training in which only the head learns.
        plain_steps: The share of the training before the first ascent.
        learning_rate: Of SGD. The head's is ten times as large.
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
        scale: float = 12.0,
        contrast_weight: float = 0.2,
        temperature: float = 0.1,
        radius: float = 0.1,
        pull: float = 2e-4,
        head_alone: float = 0.0067,
        plain_steps: float = 0.067,
        learning_rate: float = 5e-3,
        weight_decay: float = 1e-4,
        lower_rate_at: Sequence[float] = (0.267, 0.533, 0.8),
    ) -> None:
        inputs = Inputs(FaceCrops(crop_size, margin, frames), Views(), two_views=True)
        schedule = StepDecay(0.5, lower_rate_at)
        super().__init__(inputs, learning_rate, schedule, weight_decay=weight_decay)
        self.scale, self.contrast_weight, self.temperature = scale, contrast_weight, temperature
        self.radius, self.pull = radius, pull
        self.head_alone, self.plain_steps = head_alone, plain_steps
        self.backbone = Backbone(backbone, -1, pretrained, crop_size, "mean")
        self.head = nn.Linear(self.backbone.channels, 1, bias=False)

    def forward(self, batch: Batch) -> Prediction:
        features = self.backbone(batch["image"]).float()
        with full_precision(self.device):
            cosines = normalize(features, dim=1) @ normalize(self.head.weight, dim=1)[0]
        return Prediction(self.scale * cosines, features)

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        labels, domains = whole_batch(batch["label"]), whole_batch(batch["domain"])
        contrast = separability(
            whole_batch(prediction.embedding), labels, domains, self.temperature
        )
        risk = self._risks(prediction, batch).sum()
        return {"classification": risk, "contrast": self.contrast_weight * contrast}

    def optimizer(self) -> Optimizer:
        new = [*self.head.parameters(), *self.added_losses.parameters()]
        groups: list[dict[str, Any]] = [
            {"params": self.backbone.parameters()},
            {"params": new, "lr": HEAD_SPEED * self.learning_rate},
        ]
        return SGD(groups, self.learning_rate, 0.9, weight_decay=self.weight_decay)

    def update_step(self, batch: Batch) -> None:
        """The loss's gradient, plus the mean over sources of the risk's gradient after an ascent.

        Each pass is finished before the next, so the memory is that of one.
        """
        self.zero_grad()
        prediction = self(batch)
        points = self._ascents(prediction, batch) if self.progress >= self.plain_steps else ()
        self.manual_backward(self.total_loss(prediction, batch))
        for point in points:
            statistics = {name: buffer.clone() for name, buffer in self.named_buffers()}
            there = functional_call(self, (point, statistics), (batch,))
            self.manual_backward(self._risks(there, batch).sum() / self.num_sources)
        if self.progress < self.head_alone:
            self.backbone.zero_grad()
        optimizer: Any = self.optimizers()
        optimizer.step()

    def _risks(self, prediction: Prediction, batch: Batch) -> Tensor:
        whole = map(whole_batch, (prediction.logits, batch["label"], batch["domain"]))
        logits, labels, domains = whole
        return source_risks(logits, labels, domains, self.num_sources)

    def _ascents(self, prediction: Prediction, batch: Batch) -> Iterator[dict[str, Tensor]]:
        weights: dict[str, Tensor] = dict(self.backbone.named_parameters("backbone"))
        weights |= self.head.named_parameters("head")
        own = [
            _flat(torch.autograd.grad(risk, list(weights.values()), retain_graph=True))
            for risk in self._risks(prediction, batch)
        ]
        gradients: Any = self.trainer.strategy.reduce(torch.stack(own), reduce_op="mean")
        return ascents(weights, gradients, self.radius, self.pull)
