"""timm backbones, built without weights so that loading a model downloads nothing."""

import logging
from collections.abc import Sequence
from typing import Any

import timm
from torch import Tensor, nn

from data_modules.errors import InputError
from data_modules.storage.downloads import fetch
from lightning_fas.networks.hub import HubWeights


class Pretrained(nn.Module):
    """Holds a timm `network`. `fit` loads the weights of each in a model before it trains."""

    network: Any

    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        try:
            self.published = timm.get_pretrained_cfg(name, allow_unregistered=False)
        except RuntimeError:
            raise InputError(f"timm has no model '{name}'. Try resnet18.tv_in1k.") from None
        self.is_transformer = timm.models.is_model_in_modules(name, ["vision_transformer"])
        self.name, self.pretrained = name, pretrained

    def load_pretrained(self) -> None:
        if not self.pretrained:
            return
        (file,) = fetch([HubWeights.of(self.name)])
        # timm warns of the classifier's weights, which a feature extractor rightly leaves unused.
        logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
        try:
            published = self._create(pretrained=True, pretrained_cfg_overlay={"file": str(file)})
        except Exception as error:  # Each format's reader has errors of its own.
            raise InputError(f"Cannot load {file}: {error}. Delete or replace it.") from error
        self.network.load_state_dict(published.state_dict())

    def _create(self, **options: Any) -> Any:
        raise NotImplementedError

    def _feature_maps(self, stages: Sequence[int], **options: Any) -> Any:
        try:
            network: Any = timm.create_model(
                self.name, features_only=True, out_indices=list(stages), **options
            )
            last = max(network.feature_info.get_dicts(), key=lambda info: info["index"])
        except (AssertionError, IndexError, RuntimeError) as error:
            raise InputError(f"{self.name} has no feature maps {list(stages)}: {error}") from error
        if "stage" in last and hasattr(network, "blocks"):
            network.blocks = network.blocks[: last["stage"]]  # MobileNets would keep and run all.
        return network


class Backbone(Pretrained):
    """(B, 3, H, W) -> a (B, channels, h, w) feature map.

    `name` is timm's, with its weights' tag. `stage` picks an earlier map, and drops what follows.
    """

    def __init__(self, name: str, stage: int = -1, pretrained: bool = True) -> None:
        super().__init__(name, pretrained)
        self.stage = stage
        self.network = self._create()
        self.channels: int = self.network.feature_info.channels()[-1]

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image)[-1]

    def _create(self, **options: Any) -> Any:
        any_size = {"dynamic_img_size": True} if self.is_transformer else {}
        return self._feature_maps([self.stage], **any_size, **options)


def backbones_of(model: nn.Module) -> list[Pretrained]:
    return [module for module in model.modules() if isinstance(module, Pretrained)]
