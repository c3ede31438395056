"""What CLIP has beside its image tower: the text tower, and the space that both share."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from data_modules.errors import InputError
from data_modules.storage.downloads import fetch
from lightning_fas.networks.backbone import Backbone, HubWeights

CLIP = "vit_base_patch16_clip_quickgelu_224.openai"
HEAD_WIDTH = 64


def clip_weights(backbone: str) -> HubWeights:
    """The file in which the hub has both towers of timm's `backbone`."""
    return replace(HubWeights.of(backbone), files=("open_clip_model.safetensors",))


def image_tower(name: str, pretrained: bool, size: int, frozen_blocks: int) -> Backbone:
    """It gives the class token, before its projection into the shared space."""
    backbone = Backbone(name, -1, pretrained, size, "token")
    backbone.freeze(frozen_blocks)
    return backbone


def _load(module: nn.Module, backbone: str, names: dict[str, str], **rows: int) -> None:
    """`names` maps the module's weights to the file's. Of some, only the first `rows` are kept."""
    (path,) = fetch([clip_weights(backbone)])
    try:
        with safe_open(path, "pt") as file:
            weights = {ours: file.get_tensor(theirs) for ours, theirs in names.items()}
        cut = {name: weights[name][:count] for name, count in rows.items()}
        module.load_state_dict(weights | cut)
    except (SafetensorError, RuntimeError) as error:
        raise InputError(
            f"Cannot load CLIP from {path}: {str(error)[:300]} Check model.text_width and "
            "text_layers, or delete the file if it is damaged."
        ) from error


class TextTower(nn.Module):
    """OpenCLIP's text encoder on fixed `prompts`. It returns their (prompts, width) embeddings."""

    tokens: Tensor

    def __init__(self, prompts: Sequence[str], width: int, layers: int, backbone: str) -> None:
        from open_clip import tokenize  # Slow to import, and a trained model does without it.
        from open_clip.transformer import QuickGELU, TextTransformer

        super().__init__()
        tokens = tokenize(list(prompts))
        # Attention is causal and reads at the end token, so the padding after it changes nothing.
        self.backbone, self.length = backbone, int(tokens.argmax(1).max()) + 1
        self.register_buffer("tokens", tokens[:, : self.length], persistent=False)
        self.network = TextTransformer(
            self.length,
            width=width,
            heads=max(1, width // HEAD_WIDTH),
            layers=layers,
            output_dim=width,
            act_layer=QuickGELU if "quickgelu" in backbone else nn.GELU,
        )

    def forward(self) -> Tensor:
        return self.network(self.tokens).float()

    def load_pretrained(self) -> None:
        names = {name: name for name in self.network.state_dict()}
        _load(self.network, self.backbone, names, positional_embedding=self.length)


class ImageProjection(nn.Module):
    """Takes (B, channels) class tokens into the shared space, and holds the scale of its logits."""

    def __init__(self, channels: int, width: int, backbone: str, pretrained: bool) -> None:
        super().__init__()
        self.backbone, self.needs_weights = backbone, pretrained
        self.weight = nn.Parameter(torch.randn(channels, width) / channels**0.5)
        self.log_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def forward(self, tokens: Tensor) -> Tensor:
        return (tokens @ self.weight).float()

    def load_pretrained(self) -> None:
        """Does nothing once any weights were loaded, so that trained ones are never replaced."""
        if self.needs_weights:
            _load(self, self.backbone, {"weight": "visual.proj", "log_scale": "logit_scale"})

    def _load_from_state_dict(self, *args: Any) -> None:
        super()._load_from_state_dict(*args)
        self.needs_weights = False
