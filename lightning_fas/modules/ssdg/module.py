"""Training SSDG-R."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim import SGD, Optimizer

from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.transforms.views import Batch, Views
from lightning_fas.losses.groups import masked_mean
from lightning_fas.losses.metric import asymmetric_triplet
from lightning_fas.modules.base import AntiSpoofingModule, StepDecay
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.scoring import Prediction
from lightning_fas.networks.backbone import Backbone
from lightning_fas.networks.heads import NormalisedHead, SourceDiscriminator

WIDTH = 512


class SSDG(AntiSpoofingModule):
    """Makes the live faces of all sources alike, and keeps each source's attacks apart.

    Args:
        backbone: The timm model.
        pretrained: Start it from its pretrained weights.
        crop_size: Side of the face crop, in pixels.
        margin: How much larger than the face the crop is.
        frames: Crops of each video.
        triplet_weight: Weight of the asymmetric triplet loss.
        triplet_margin: Its margin.
        adversarial_weight: Weight of the source discriminator's loss on live faces.
        learning_rate: Of SGD.
        weight_decay: Its L2 penalty.
        lower_rate_at: The shares of the training at which the rate is divided by ten.
    """

    def __init__(
        self,
        backbone: str = "resnet18.tv_in1k",
        pretrained: bool = True,
        crop_size: int = 256,
        margin: float = 0.3,
        frames: int = 2,
        triplet_weight: float = 1.0,
        triplet_margin: float = 0.1,
        adversarial_weight: float = 0.5,
        learning_rate: float = 1e-3,
        weight_decay: float = 5e-4,
        lower_rate_at: Sequence[float] = (0.375,),
    ) -> None:
        inputs = Inputs(FaceCrops(crop_size, margin, frames), Views())
        schedule = StepDecay(0.1, lower_rate_at)
        super().__init__(inputs, learning_rate, schedule, weight_decay=weight_decay)
        self.triplet_weight, self.triplet_margin = triplet_weight, triplet_margin
        self.adversarial_weight = adversarial_weight
        self.backbone = Backbone(backbone, -1, pretrained, crop_size, "mean")
        self.head = NormalisedHead(self.backbone.channels, WIDTH)

    def configure_sources(self, count: int) -> None:
        self.discriminator = SourceDiscriminator(WIDTH, count)

    def forward(self, batch: Batch) -> Prediction:
        return Prediction(*self.head(self.backbone(batch["image"])))

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        features = whole_batch(prediction.embedding)
        labels, domains = whole_batch(batch["label"]), whole_batch(batch["domain"])
        triplet = asymmetric_triplet(features, labels, domains, self.triplet_margin)
        guesses = self.discriminator(features, self.progress)
        adversarial = masked_mean(cross_entropy(guesses, domains, reduction="none"), labels == 1)
        return super().losses(prediction, batch) | {
            "triplet": self.triplet_weight * triplet,
            "adversarial": self.adversarial_weight * adversarial,
        }

    def optimizer(self) -> Optimizer:
        return SGD(self.parameters(), self.learning_rate, 0.9, weight_decay=self.weight_decay)
