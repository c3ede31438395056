"""The base of the methods that score a face by CLIP's likeness to prompts for each class."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from data_modules.inputs import Inputs
from data_modules.numerics import full_precision
from data_modules.storage.downloads import Download, fetch
from data_modules.transforms.views import Batch
from lightning_fas.modules.base import AntiSpoofingModule
from lightning_fas.modules.scoring import Prediction
from lightning_fas.networks.backbone import Backbone
from lightning_fas.networks.clip import ImageProjection, TextTower, clip_weights

ATTACK_PROMPTS = (
    "a spoof face",
    "a photo of a spoofed face",
    "a face shown in a presentation attack",
    "an attack with a fake face",
    "a printout of a face",
    "a face that is not real",
)
LIVE_PROMPTS = (
    "a real face",
    "a photo of a real face",
    "a bona fide face",
    "a photo of a bona fide face",
    "the face of a real person",
    "a face that is not a spoof",
)


class ImageTextModule(AntiSpoofingModule):
    """The logit of a class is CLIP's scale × the cosine of the image and the class's mean prompt.

    The text tower is a training part. A trained model keeps only `classes`.
    """

    classes: Tensor
    """(2, text_width): the mean embedding of the attack prompts, and that of the live ones."""

    def __init__(
        self,
        inputs: Inputs,
        backbone: Backbone,
        text_width: int,
        text_layers: int,
        tune_text: bool,
        **training: Any,
    ) -> None:
        """`training` is for `AntiSpoofingModule`."""
        super().__init__(inputs, **training)
        self.backbone, self.pretrained = backbone, backbone.needs_weights
        self.text_width, self.text_layers, self.tune_text = text_width, text_layers, tune_text
        self.projection = ImageProjection(
            backbone.channels, text_width, backbone.name, self.pretrained
        )
        self.register_buffer("classes", torch.eye(2, text_width))

    def configure_training_parts(self) -> dict[str, nn.Module]:
        prompts = (*ATTACK_PROMPTS, *LIVE_PROMPTS)
        tower = TextTower(prompts, self.text_width, self.text_layers, self.backbone.name)
        if self.pretrained:
            tower.load_pretrained()
        self.projection.load_pretrained()
        return {"text": tower.requires_grad_(self.tune_text)}

    def downloads(self, depth_dir: object = None) -> list[Download]:
        """The backbone is read from the same file."""
        return [clip_weights(self.backbone.name)] if self.pretrained else []

    def prepare_data(self) -> None:
        fetch(self.downloads() if self.trainer.state.fn == "fit" else ())

    def embed(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) -> (B, text_width), not normalised."""
        return self.projection(self.backbone(image))

    def forward(self, batch: Batch) -> Prediction:
        """In training, `extras` has the (2, 6, text_width) embeddings of the `prompts`."""
        encodes = self.training and "text" in self.training_parts
        extras = {"prompts": self._encode_prompts()} if encodes else {}
        classes = extras["prompts"].mean(1) if extras else self.classes
        images, (attack, live) = self.embed(batch["image"]), normalize(classes, dim=1)
        with full_precision(self.device):
            logits = self.projection.log_scale.exp() * (normalize(images, dim=1) @ (live - attack))
        return Prediction(logits, images, extras=extras)

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit":  # The last step has moved the tower.
            self._encode_prompts()

    def _encode_prompts(self) -> Tensor:
        prompts = self.training_parts["text"]().unflatten(0, (2, -1))
        self.classes.copy_(prompts.detach().mean(1))
        return prompts
