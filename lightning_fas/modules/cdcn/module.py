"""Training CDCN++."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import unfold

from data_modules.depth import DepthMaps
from data_modules.errors import InputError
from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.transforms.views import Batch, CentredViews
from lightning_fas.losses.groups import masked_mean
from lightning_fas.modules.base import AntiSpoofingModule, StepDecay
from lightning_fas.modules.cdcn.network import DepthNetwork
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.scoring import CONFIDENT_LOGIT, Prediction

LIVE_DEPTH = 0.25
"""About the mean of a live face's map. It turns the score into a logit, and keeps its order."""


def depth_errors(depth: Tensor, target: Tensor) -> dict[str, Tensor]:
    """(B,) squared errors of (B, 1, h, w) maps, and of the contrasts between neighbours."""
    error = depth - target
    patches = unfold(error, 3)  # (B, 9, pixels), with the centre fifth.
    contrast = (patches - patches[:, 4:5]).square().sum(1) / 8
    return {"depth": error.square().mean((1, 2, 3)), "contrast": contrast.mean(1)}


class CDCN(AntiSpoofingModule):
    """Learns from scratch to draw a live face's depth, and a flat map for an attack.

    Args:
        crop_size: Side of the face crop, in pixels.
        margin: How much larger than the face the crop is.
        frames: Crops of each video.
        width: Multiplies the network's numbers of channels.
        theta: The share of the central difference in each convolution; 0 is a plain one.
        depth_size: Side of the depth maps.
        learning_rate: Of Adam.
        weight_decay: Its L2 penalty.
        lower_rate_at: The shares of the training at which the rate is halved.
    """

    def __init__(
        self,
        crop_size: int = 256,
        margin: float = 0.3,
        frames: int = 8,
        width: float = 1.0,
        theta: float = 0.7,
        depth_size: int = 32,
        learning_rate: float = 1e-4,
        weight_decay: float = 5e-5,
        lower_rate_at: Sequence[float] = (0.357, 0.714),
    ) -> None:
        if width <= 0 or depth_size < 3:
            raise InputError("model.width must be positive, and model.depth_size at least 3.")
        crops = FaceCrops(crop_size, margin, frames)
        inputs = Inputs(crops, CentredViews(), DepthMaps(crops, depth_size))
        schedule = StepDecay(0.5, lower_rate_at)
        super().__init__(inputs, learning_rate, schedule, weight_decay=weight_decay)
        self.network = DepthNetwork(width, theta, depth_size)

    def forward(self, batch: Batch) -> Prediction:
        depth, features = self.network(batch["image"])
        logits = CONFIDENT_LOGIT * (2 * depth.mean((1, 2, 3)) / LIVE_DEPTH - 1)
        return Prediction(logits, features, extras={"depth": depth})

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        errors = depth_errors(prediction.extras["depth"], batch["depth"])
        has_depth = whole_batch(batch["has_depth"].float())
        return {name: masked_mean(whole_batch(each), has_depth) for name, each in errors.items()}
