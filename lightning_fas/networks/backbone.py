"""Any timm model as a backbone, and its pretrained weights from the Hugging Face hub.

It is built without them, so that loading a trained model downloads nothing.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import timm
import torch
from huggingface_hub import constants, get_session, hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from timm.models import is_model_in_modules
from torch import Tensor, nn

from data_modules.errors import InputError
from data_modules.storage.downloads import PATIENCE, SourceError, fetch, models_folder
from data_modules.transforms.views import IMAGENET_MEAN, IMAGENET_STD

FILES = ("model.safetensors", "open_clip_model.safetensors", "pytorch_model.bin")
"""What a repository may call its weights. timm reads all three."""


@dataclass(frozen=True)
class HubWeights:
    """Kept as a plain file: the links of the hub's own cache do not survive every way to copy."""

    repository: str
    files: tuple[str, ...] = FILES

    @classmethod
    def of(cls, name: str) -> "HubWeights":
        if not (repository := getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)):
            raise InputError(f"timm has no pretrained weights for '{name}'.")
        return cls(repository)

    def __str__(self) -> str:
        return f"the backbone {self.repository}"

    @property
    def folder(self) -> Path:
        return models_folder() / self.repository

    def find(self) -> Path | None:
        return next(filter(Path.exists, (self.folder / file for file in self.files)), None)

    def check_reachable(self) -> None:
        # Not for the file itself, which a mirror may take minutes to get.
        try:
            status = get_session().head(constants.ENDPOINT, timeout=PATIENCE).status_code
        except Exception as error:  # The hub's releases differ in their HTTP library.
            raise SourceError(f"the hub cannot be reached ({type(error).__name__})") from error
        if status in (502, 503, 504):
            raise SourceError(f"the hub cannot be reached (HTTP {status})")

    def download(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            for file in self.files[:-1]:
                with suppress(EntryNotFoundError):
                    return Path(hf_hub_download(self.repository, file, local_dir=self.folder))
            return Path(hf_hub_download(self.repository, self.files[-1], local_dir=self.folder))
        except Exception as error:
            raise SourceError(str(error).partition("\n")[0] or type(error).__name__) from error


Pooling = Literal["token", "mean", "both"]

TRANSFORMERS = ("vision_transformer", "deit", "eva")
"""timm's families with a class token, which take any size by resampling their position table."""
WINDOWED = ("swin_transformer", "swin_transformer_v2")


class Backbone(nn.Module):
    """(B, 3, H, W) `image` -> a (B, channels, h, w) map, or with `pooling` (B, channels).

    `image` is ImageNet-normalised. It is converted to the statistics of the model's own weights.

    Args:
        name: timm's name, with the tag of its weights.
        stage: The stage, or a transformer's block, to read; from 0. What follows it is dropped.
            There may be several, for `feature_maps` or for `pooling`, which joins their features.
        pretrained: Load the pretrained weights when training starts.
        size: Side of the images, for a model that is built for one size.
        pooling: A transformer's class token, the mean over positions, or both.
    """

    scale: Tensor
    shift: Tensor

    def __init__(
        self,
        name: str,
        stage: int | Sequence[int] = -1,
        pretrained: bool = True,
        size: int | None = None,
        pooling: Pooling | None = None,
    ) -> None:
        super().__init__()
        try:
            timm.get_pretrained_cfg(name, allow_unregistered=False)
        except RuntimeError:
            raise InputError(f"timm has no model '{name}'. Try resnet18.tv_in1k.") from None
        self.name, self.size, self.pooling = name, size, pooling
        self.stages = [stage] if isinstance(stage, int) else list(stage)
        self.needs_weights = pretrained
        """True until the pretrained weights, or a checkpoint's, are loaded."""
        wants_token = pooling in ("token", "both")
        if wants_token and not is_model_in_modules(name, TRANSFORMERS):
            raise InputError(f"{name} has no class token. Set --model.pooling mean.")
        is_vit = is_model_in_modules(name, ["vision_transformer"])
        self.reads_tokens = wants_token or (is_vit and pooling is not None)
        self.network = self._create()
        widths = (
            [self.network.embed_dim] * len(self.stages) * (2 if pooling == "both" else 1)
            if self.reads_tokens
            else self.network.feature_info.channels()
        )
        self.widths: list[int] = widths
        self.channels: int = sum(widths) if pooling else widths[-1]
        own = self.network.pretrained_cfg
        statistics = (own.get("mean", IMAGENET_MEAN), own.get("std", IMAGENET_STD))
        mean, std, our_mean, our_std = torch.tensor([*statistics, IMAGENET_MEAN, IMAGENET_STD])
        self.register_buffer("scale", (our_std / std).view(3, 1, 1))
        self.register_buffer("shift", ((our_mean - mean) / std).view(3, 1, 1))

    def forward(self, image: Tensor) -> Tensor:
        if self.reads_tokens:
            return self._pooled_tokens(image * self.scale + self.shift)
        maps = self.feature_maps(image)
        return torch.cat([each.mean((2, 3)) for each in maps], dim=1) if self.pooling else maps[-1]

    def feature_maps(self, image: Tensor) -> list[Tensor]:
        """The (B, width, h, w) map of each stage, for each of `widths`."""
        maps = self.network(image * self.scale + self.shift)
        if getattr(self.network, "output_fmt", "") == "NHWC":
            return [each.permute(0, 3, 1, 2) for each in maps]
        return maps

    def freeze(self, blocks: int) -> None:
        """Train a vision transformer only after its first `blocks`."""
        if not blocks:
            return
        if not self.reads_tokens or not 0 < blocks <= len(self.network.blocks):
            raise InputError(f"{self.name} has no {blocks} transformer blocks to freeze.")
        self.requires_grad_(False)
        for part in (self.network.blocks[blocks:], self.network.norm):
            part.requires_grad_()

    def of_crops(self, images: Tensor) -> Tensor:
        """With `pooling`: (B, crops, 3, H, W) -> (B, crops, channels)."""
        features = self(images.flatten(0, 1).contiguous(memory_format=torch.channels_last))
        return features.reshape(-1, images.shape[1], self.channels)

    def load_pretrained(self) -> None:
        """Does nothing once any weights were loaded, so that trained ones are never replaced."""
        if not self.needs_weights:
            return
        (file,) = fetch([HubWeights.of(self.name)])
        # timm warns of the classifier's weights, which a feature extractor rightly leaves unused.
        builder = logging.getLogger("timm.models._builder")
        builder.addFilter(_is_error)
        try:
            with torch.random.fork_rng(devices=[]):
                published = self._create(
                    pretrained=True, pretrained_cfg_overlay={"file": str(file)}
                )
        except Exception as error:  # Each format's reader has errors of its own.
            raise InputError(f"Cannot load {file}: {error}. Delete or replace it.") from error
        finally:
            builder.removeFilter(_is_error)
        self.network.load_state_dict(published.state_dict())
        self.needs_weights = False

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        if any(key.startswith(f"{prefix}network.") for key in state):
            self.needs_weights = False
            # Format 1 stores no statistics. It gave feature maps ImageNet's, and pooling its own.
            ones = torch.ones_like(self.scale)
            state.setdefault(f"{prefix}scale", self.scale if self.pooling else ones)
            state.setdefault(f"{prefix}shift", self.shift if self.pooling else 0 * ones)
        super()._load_from_state_dict(state, prefix, *args)

    def _pooled_tokens(self, image: Tensor) -> Tensor:
        outputs = self.network.forward_intermediates(
            image, self.blocks, return_prefix_tokens=True, norm=True, intermediates_only=True
        )
        parts = []
        for patches, prefix in outputs:
            if self.pooling != "mean":
                parts.append(prefix[:, 0])
            if self.pooling != "token":
                parts.append(patches.mean((2, 3)))
        return torch.cat(parts, dim=1)

    def _create(self, **options: Any) -> Any:
        options |= self._size_options()
        try:
            if self.reads_tokens:
                network: Any = timm.create_model(self.name, num_classes=0, **options)
                self.blocks = network.prune_intermediate_layers(self.stages)
                return network
            options |= {"features_only": True, "out_indices": self.stages}
            network = timm.create_model(self.name, **options)
            last = max(network.feature_info.get_dicts(), key=lambda info: info["index"])
        except (AssertionError, IndexError, RuntimeError) as error:
            raise InputError(f"{self.name} has no feature maps {self.stages}: {error}") from error
        if "stage" in last and hasattr(network, "blocks"):
            network.blocks = network.blocks[: last["stage"]]  # MobileNets would keep and run all.
        return network

    def _size_options(self) -> dict[str, Any]:
        if not getattr(timm.get_pretrained_cfg(self.name), "fixed_input_size", False):
            return {}
        if is_model_in_modules(self.name, TRANSFORMERS) and not (self.pooling and self.size):
            return {"dynamic_img_size": True, "dynamic_img_pad": True}
        if self.size:
            return {"img_size": self.size}
        return {"strict_img_size": False} if is_model_in_modules(self.name, WINDOWED) else {}


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR


def backbones_of(model: nn.Module) -> list[Backbone]:
    return [module for module in model.modules() if isinstance(module, Backbone)]
