"""Training FLIP's three models."""

from torch import Tensor, nn

from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.transforms.views import Batch, Views
from lightning_fas.losses.metric import info_nce
from lightning_fas.modules.base import AntiSpoofingModule
from lightning_fas.modules.flip.views import ContrastiveViews, draw_prompts, prompt_consistency
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.image_text import ImageTextModule
from lightning_fas.modules.scoring import Prediction
from lightning_fas.networks.clip import CLIP, image_tower
from lightning_fas.networks.heads import NormalisedHead, projection_head


class FlipV(AntiSpoofingModule):
    """CLIP's image tower, tuned under a new head.

    Args:
        backbone: timm's name of a CLIP image tower.
        pretrained: Start from CLIP's weights.
        crop_size: Side of the face crop, in pixels.
        margin: How much larger than the face the crop is.
        frames: Crops of each video.
        frozen_blocks: Leave this many of the image tower's first blocks as they are.
        learning_rate: Of Adam.
        weight_decay: Its L2 penalty.
    """

    def __init__(
        self,
        backbone: str = CLIP,
        pretrained: bool = True,
        crop_size: int = 224,
        margin: float = 0.3,
        frames: int = 2,
        frozen_blocks: int = 0,
        learning_rate: float = 1e-6,
        weight_decay: float = 1e-6,
    ) -> None:
        inputs = Inputs(FaceCrops(crop_size, margin, frames), Views())
        super().__init__(inputs, learning_rate, weight_decay=weight_decay)
        self.backbone = image_tower(backbone, pretrained, crop_size, frozen_blocks)
        self.head = NormalisedHead(self.backbone.channels)

    def forward(self, batch: Batch) -> Prediction:
        return Prediction(*self.head(self.backbone(batch["image"])))


class FlipIT(ImageTextModule):
    """Both towers of CLIP, tuned to match each face with the prompts of its class.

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
        learning_rate: Of Adam.
        weight_decay: Its L2 penalty.
    """

    def __init__(
        self,
        backbone: str = CLIP,
        pretrained: bool = True,
        crop_size: int = 224,
        margin: float = 0.3,
        frames: int = 2,
        frozen_blocks: int = 0,
        text_width: int = 512,
        text_layers: int = 12,
        tune_text: bool = True,
        learning_rate: float = 1e-6,
        weight_decay: float = 1e-6,
    ) -> None:
        super().__init__(
            Inputs(FaceCrops(crop_size, margin, frames), Views()),
            image_tower(backbone, pretrained, crop_size, frozen_blocks),
            text_width,
            text_layers,
            tune_text,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
        )


class FlipMCL(ImageTextModule):
    """FLIP-IT, with a contrastive and a consistency loss on two further views of each face.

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
        temperature: Of the contrastive loss.
        learning_rate: Of Adam.
        weight_decay: Its L2 penalty.
    """

    def __init__(
        self,
        backbone: str = CLIP,
        pretrained: bool = True,
        crop_size: int = 224,
        margin: float = 0.3,
        frames: int = 2,
        frozen_blocks: int = 0,
        text_width: int = 512,
        text_layers: int = 12,
        tune_text: bool = True,
        hidden: int = 4096,
        temperature: float = 0.1,
        learning_rate: float = 1e-6,
        weight_decay: float = 1e-6,
    ) -> None:
        super().__init__(
            Inputs(FaceCrops(crop_size, margin, frames), ContrastiveViews(crop_size)),
            image_tower(backbone, pretrained, crop_size, frozen_blocks),
            text_width,
            text_layers,
            tune_text,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
        )
        self.hidden, self.temperature = hidden, temperature

    def configure_training_parts(self) -> dict[str, nn.Module]:
        head = projection_head(self.text_width, self.hidden, self.hidden)
        return super().configure_training_parts() | {
            "mlp": head.append(nn.Linear(self.hidden, 256))
        }

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        views = self.embed(batch["views"])
        first, second = map(whole_batch, self.training_parts["mlp"](views).float().chunk(2))
        prompts = prediction.extras["prompts"][batch["label"].long()]
        one, other = views.chunk(2)
        return super().losses(prediction, batch) | {
            "contrast": info_nce(first, second, self.temperature),
            "consistency": prompt_consistency(one, other, prompts, draw_prompts(prompts)),
        }
