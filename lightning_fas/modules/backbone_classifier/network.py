"""What the classifier adds to its backbone: centred features, and LoRA."""

import torch
from timm.layers import Attention
from torch import Tensor, nn

from data_modules.errors import InputError
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.networks.backbone import Backbone


class RunningCentre(nn.Module):
    """Subtracts the training mean from (B, crops, D) features, so that a head converges quickly."""

    mean: Tensor
    batches: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("batches", torch.tensor(0.0))

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            self.batches += 1
            mean = whole_batch(features.detach().float()).mean((0, 1))
            self.mean += (mean - self.mean) / self.batches
        return features - self.mean


class QueryValueLora(nn.Module):
    """A low-rank change to the query and the value of a fused qkv projection. It starts at zero."""

    def __init__(self, qkv: nn.Linear, rank: int) -> None:
        super().__init__()
        self.paths = nn.ModuleList()
        for _ in ("query", "value"):
            up = nn.Linear(rank, qkv.out_features // 3, bias=False)
            nn.init.zeros_(up.weight)
            self.paths.append(nn.Sequential(nn.Linear(qkv.in_features, rank, bias=False), up))
        # A hook leaves the backbone's weights under their own names.
        qkv.register_forward_hook(self.adapt)

    def adapt(self, qkv: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        query, value = (path(inputs[0]) for path in self.paths)
        return output + torch.cat([query, torch.zeros_like(query), value], dim=-1)


def lora_adapters(backbone: Backbone, rank: int) -> nn.ModuleList:
    """Adapters for every block. The caller owns and trains them."""
    layers = [layer for layer in backbone.modules() if isinstance(layer, Attention)]
    if not layers:
        raise InputError(f"LoRA needs a plain vision transformer, and {backbone.name} is not one.")
    return nn.ModuleList(QueryValueLora(layer.qkv, rank) for layer in layers)
