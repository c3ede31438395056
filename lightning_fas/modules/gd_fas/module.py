"""Training GD-FAS."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.transforms.views import Batch, Views
from lightning_fas.losses.metric import info_nce
from lightning_fas.modules.base import StepDecay
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.gd_fas.losses import decomposed_contrast, group_scaled_risk
from lightning_fas.modules.image_text import ImageTextModule
from lightning_fas.modules.scoring import Prediction
from lightning_fas.networks.clip import CLIP, image_tower
from lightning_fas.networks.heads import projection_head

PROJECTED = 256


class GDFAS(ImageTextModule):
    """Tunes CLIP so that no source's class lags, and the source stays out of the prompts' plane.

    Args:
        backbone: timm's name of a CLIP image tower.
        pretrained: Start from CLIP's weights.
        crop_size: Side of the face crop, in pixels.
        margin: How much larger than the face the crop is.
        frames: Crops of each video.
        frozen_blocks: Leave this many of the image tower's first blocks as they are.
        text_width: Of the text tower, and of the embeddings.
        text_layers: Of the text tower.
        tune_text: Train the text tower too.
        hidden: Width of the projection head's two hidden layers.
        decomposed_weight: Weight of the contrastive loss outside the prompts' plane.
        decomposed_temperature: Of that loss.
        contrast_weight: Weight of the contrastive loss between a face's two views.
        temperature: Of that loss.
        learning_rate: Of Adam.
        weight_decay: Its L2 penalty.
        lower_rate_at: The shares of the training at which the rate is divided by ten.
    """

    def __init__(
        self,
        backbone: str = CLIP,
        pretrained: bool = True,
        crop_size: int = 224,
        margin: float = 0.6,
        frames: int = 8,
        frozen_blocks: int = 0,
        text_width: int = 512,
        text_layers: int = 12,
        tune_text: bool = True,
        hidden: int = 4096,
        decomposed_weight: float = 0.8,
        decomposed_temperature: float = 0.1,
        contrast_weight: float = 0.1,
        temperature: float = 0.8,
        learning_rate: float = 3e-6,
        weight_decay: float = 1e-6,
        lower_rate_at: Sequence[float] = (0.25, 0.5, 0.75),
    ) -> None:
        super().__init__(
            Inputs(FaceCrops(crop_size, margin, frames), Views(), two_views=True),
            image_tower(backbone, pretrained, crop_size, frozen_blocks),
            text_width,
            text_layers,
            tune_text,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            schedule=StepDecay(0.1, lower_rate_at),
        )
        self.hidden, self.contrast_weight, self.temperature = hidden, contrast_weight, temperature
        self.decomposed_weight = decomposed_weight
        self.decomposed_temperature = decomposed_temperature

    def configure_training_parts(self) -> dict[str, nn.Module]:
        mlp = projection_head(self.text_width, self.hidden, self.hidden, PROJECTED)
        return super().configure_training_parts() | {"mlp": mlp, "head": nn.Linear(PROJECTED, 2)}

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        labels, domains = whole_batch(batch["label"]), whole_batch(batch["domain"])
        risk = group_scaled_risk(whole_batch(prediction.logits), labels, domains, self.num_sources)
        images, classes = whole_batch(prediction.embedding), prediction.extras["prompts"].mean(1)
        decomposed = decomposed_contrast(images, classes, domains, self.decomposed_temperature)
        projected = self.training_parts["mlp"](prediction.embedding)
        first, second = map(whole_batch, projected.float().chunk(2))
        head_logits = self.training_parts["head"](projected).float()
        return {
            "classification": risk,
            "decomposed": self.decomposed_weight * decomposed,
            "contrast": self.contrast_weight * info_nce(first, second, self.temperature),
            "head": cross_entropy(head_logits, batch["label"].long()),
        }
