"""Training the multi-branch network."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor

from data_modules.depth import DepthMaps
from data_modules.errors import InputError
from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.transforms.views import Batch, FrequencyViews
from lightning_fas.losses.groups import masked_mean
from lightning_fas.losses.metric import asymmetric_triplet
from lightning_fas.modules.base import AntiSpoofingModule, Schedule
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.multi_branch.explanations import branch_probes
from lightning_fas.modules.multi_branch.losses import depth_losses, smcl
from lightning_fas.modules.multi_branch.network import (
    DepthDiscriminator,
    DepthEncoder,
    DepthGenerator,
    Method,
    MultiBranchNetwork,
    learned_weights,
)
from lightning_fas.modules.probes import Probe
from lightning_fas.modules.scoring import Prediction
from lightning_fas.networks.backbone import Backbone

View = Literal["rgb", "low", "high", "depth"]


class MultiBranch(AntiSpoofingModule):
    """Frequency views and generated depth, with SMCL and two-stage fusion (Li and Sun, 2024).

    Args:
        views: The branches to build.
        fusion: tff, or a method from the paper's Table 2.
        crop_size: Side of the face crop, in pixels.
        margin: How much larger than the face the crop is.
        frames: Crops of each video.
        backbone: The timm model that encodes each of rgb, low and high.
        backbone_stage: Which of its feature maps to use; -1 is the last.
        pretrained: Start the backbones from their pretrained weights.
        features: Length of each view's vector.
        depth_size: Side of the depth maps.
        generator_size: Side of the generator's input; by default the crop's.
        generator_widths: Channels of the generator's stem, then of each stage's convolutions.
        depth_widths: Channels of the depth encoder and of the discriminator.
        smcl_weight: Weight of the contrastive loss; 0 turns it off.
        temperature: Of the contrastive loss.
        triplet_weight: Weight of the asymmetric triplet loss.
        triplet_margin: Its margin.
        adversarial_weight: Weight of the generator's least-squares loss.
        depth_weight: Weight of the generator's L1 loss.
        learning_rate: Of Adam.
        schedule: plateau divides the rate by ten after 20 epochs without a better dev loss.
    """

    def __init__(
        self,
        views: Sequence[View] = ("rgb", "low", "high", "depth"),
        fusion: Method = "tff",
        crop_size: int = 256,
        margin: float = 0.1,
        frames: int = 8,
        backbone: str = "resnet18.tv_in1k",
        backbone_stage: int = -1,
        pretrained: bool = True,
        features: int = 512,
        depth_size: int = 32,
        generator_size: int | None = None,
        generator_widths: Sequence[int] = (64, 128, 196, 128),
        depth_widths: Sequence[int] = (128, 256, 512),
        smcl_weight: float = 0.1,
        temperature: float = 0.1,
        triplet_weight: float = 2.0,
        triplet_margin: float = 0.1,
        adversarial_weight: float = 1.0,
        depth_weight: float = 200.0,
        learning_rate: float = 3e-4,
        schedule: Schedule = "plateau",
    ) -> None:
        if not views or (smcl_weight and len(set(views)) < 2):
            raise InputError("model.views needs two views, or one with model.smcl_weight 0.")
        if depth_size < 2 ** len(depth_widths):
            raise InputError(f"model.depth_size must be at least {2 ** len(depth_widths)}.")
        crops = FaceCrops(crop_size, margin, frames)
        targets = DepthMaps(crops, depth_size) if "depth" in views else None
        inputs = Inputs(crops, FrequencyViews(crop_size, views), targets)
        super().__init__(inputs, learning_rate, schedule)
        encoders: dict[str, Backbone | DepthEncoder] = {
            view: Backbone(backbone, backbone_stage, pretrained, crop_size)
            for view in views
            if view != "depth"
        }
        generator = self.discriminator = None
        if targets:
            encoders["depth"] = DepthEncoder(depth_widths)
            generator = DepthGenerator(generator_widths, generator_size or crop_size, depth_size)
            self.discriminator = DepthDiscriminator(depth_widths)
        self.network = MultiBranchNetwork(encoders, generator, features, fusion)
        self.smcl_weight, self.temperature = smcl_weight, temperature
        self.triplet_weight, self.triplet_margin = triplet_weight, triplet_margin
        self.gan_weights = {
            "depth": depth_weight,
            "adversarial": adversarial_weight,
            "discriminator": 1.0,
        }

    def forward(self, batch: Batch) -> Prediction:
        logits, fused, vectors, depth = self.network(batch)
        generated = {} if depth is None else {"generated_depth": depth}
        return Prediction(logits, fused, extras=vectors | generated)

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        """Eq. 6 and Eq. 7. Adam keeps its state per weight, so one optimiser serves the GAN too."""
        losses = super().losses(prediction, batch) | self._gan_losses(prediction, batch)
        labels, domains = whole_batch(batch["label"]), whole_batch(batch["domain"])
        if self.smcl_weight:
            views = [whole_batch(prediction.extras[view]) for view in self.network.branches]
            losses["smcl"] = self.smcl_weight * smcl(views, labels, self.temperature)
        fused = whole_batch(prediction.embedding.float())
        triplet = asymmetric_triplet(fused, labels, domains, self.triplet_margin)
        return losses | {"triplet": self.triplet_weight * triplet}

    def _gan_losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        if self.discriminator is None:
            return {}
        generated = prediction.extras["generated_depth"]
        terms = depth_losses(generated, batch["depth"], batch["image"], self.discriminator)
        has_depth = whole_batch(batch["has_depth"].float())
        return {
            name: self.gan_weights[name] * masked_mean(whole_batch(values), has_depth)
            for name, values in terms.items()
        }

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        weights = {f"fusion/{name}": w for name, w in learned_weights(self.network).items()}
        self.log_dict(weights, sync_dist=True)

    def explanation_probes(self, batch: Batch, step: int) -> list[Probe]:
        return branch_probes(self.network, batch)
