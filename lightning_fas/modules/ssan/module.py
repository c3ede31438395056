"""Training SSAN-R."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, cross_entropy

from data_modules.errors import InputError
from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.transforms.views import Batch, CentredViews
from lightning_fas.modules.base import AntiSpoofingModule, StepDecay
from lightning_fas.modules.scoring import Prediction
from lightning_fas.modules.ssan.network import StyleAssembly, StyleEncoder, content_encoder
from lightning_fas.networks.backbone import Backbone
from lightning_fas.networks.heads import SourceDiscriminator

LEAST_SIZE = 48
"""Instance norm needs more than one pixel in the last map."""


def style_contrast(own: Tensor, shuffled: Tensor, same_label: Tensor) -> Tensor:
    """In a partner's style, a face is drawn to its `own` features only if their labels agree."""
    cosines = cosine_similarity(own.detach().float(), shuffled.float())
    return -torch.where(same_label, cosines, -cosines).mean()


class SSAN(AntiSpoofingModule):
    """Hides the source in a face's content, and makes its style alone decide on liveness.

    Args:
        backbone: The timm model.
        pretrained: Start it from its pretrained weights.
        crop_size: Side of the face crop, in pixels.
        margin: How much larger than the face the crop is.
        frames: Crops of each video.
        contrast_weight: Weight of the loss on shuffled styles.
        adversarial_weight: Weight of the source discriminator's loss on the content.
        learning_rate: Of Adam.
        weight_decay: Its L2 penalty.
        lower_rate_at: The shares of the training at which the rate is halved.
    """

    def __init__(
        self,
        backbone: str = "resnet18.tv_in1k",
        pretrained: bool = True,
        crop_size: int = 256,
        margin: float = 0.3,
        frames: int = 8,
        contrast_weight: float = 1.0,
        adversarial_weight: float = 1.0,
        learning_rate: float = 1e-4,
        weight_decay: float = 5e-5,
        lower_rate_at: Sequence[float] = (0.417, 0.833),
    ) -> None:
        if crop_size < LEAST_SIZE:
            raise InputError(f"model.crop_size must be at least {LEAST_SIZE}.")
        inputs = Inputs(FaceCrops(crop_size, margin, frames), CentredViews())
        schedule = StepDecay(0.5, lower_rate_at)
        super().__init__(inputs, learning_rate, schedule, weight_decay=weight_decay)
        self.contrast_weight, self.adversarial_weight = contrast_weight, adversarial_weight
        self.backbone = Backbone(backbone, (1, 2, 3), pretrained, crop_size)
        width = self.backbone.channels
        self.content, self.style = content_encoder(width), StyleEncoder(self.backbone.widths)
        self.assemble, self.head = StyleAssembly(width), nn.Linear(2 * width, 2)

    def configure_sources(self, count: int) -> None:
        self.discriminator = SourceDiscriminator(self.backbone.channels, count)

    def forward(self, batch: Batch) -> Prediction:
        maps = self.backbone.feature_maps(batch["image"])
        extras = {"style": self.style(maps), "content": self.content(maps[-1])}
        features = self.assemble(extras["content"], extras["style"])
        logits = self.head(features).float()
        return Prediction(logits[:, 1] - logits[:, 0], features, extras=extras)

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        content, style = prediction.extras["content"], prediction.extras["style"]
        labels, partners = batch["label"], torch.randperm(len(style), device=self.device)
        shuffled = self.assemble(content, style[partners])
        contrast = style_contrast(prediction.embedding, shuffled, labels == labels[partners])
        guesses = self.discriminator(content.mean((2, 3)), self.progress)
        return super().losses(prediction, batch) | {
            "contrast": self.contrast_weight * contrast,
            "adversarial": self.adversarial_weight * cross_entropy(guesses, batch["domain"]),
        }
