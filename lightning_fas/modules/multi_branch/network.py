"""The network of Li and Sun (2024), Figure 2: the depth GAN, the branches and their fusion.

Beside two-stage feature fusion (TFF) stand the six methods that the paper compares it with.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from timm.layers import SEModule
from timm.layers.cbam import CbamModule
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from lightning_fas.networks.backbone import Backbone


def conv_blocks(*widths: int, stride: int = 1) -> list[nn.Module]:
    """3×3 convolution, batch norm and ReLU between each two widths."""
    return [
        nn.Sequential(nn.Conv2d(a, b, 3, stride, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU(True))
        for a, b in pairwise(widths)
    ]


def pool_to(maps: Tensor, size: int) -> Tensor:
    factor, rest = divmod(int(maps.shape[-1]), size)
    if rest or not factor:
        return interpolate(maps, (size, size), mode="bilinear")
    return nn.functional.avg_pool2d(maps, factor) if factor > 1 else maps


class DepthGenerator(nn.Module):
    """DepthNet: (B, 3, H, W) -> (B, 1, map_size, map_size), from features at three scales."""

    def __init__(self, widths: Sequence[int], input_size: int, map_size: int) -> None:
        """`widths` is the stem's, then those of each stage's convolutions."""
        super().__init__()
        stem, *stage = widths
        self.input_size, self.map_size = input_size, map_size
        self.stem = nn.Sequential(*conv_blocks(3, stem))
        self.stages = nn.ModuleList(
            nn.Sequential(*conv_blocks(width, *stage), nn.MaxPool2d(2))
            for width in (stem, stage[-1], stage[-1])
        )
        self.decoder = nn.Sequential(
            *conv_blocks(3 * stage[-1], stage[-1], stem), nn.Conv2d(stem, 1, 3, padding=1)
        )

    def forward(self, image: Tensor) -> Tensor:
        features = self.stem(pool_to(image, self.input_size))
        scales = []
        for stage in self.stages:
            features = stage(features)
            scales.append(pool_to(features, self.map_size))
        return self.decoder(torch.cat(scales, dim=1))


class DepthDiscriminator(nn.Module):
    """Scores patches of a depth map as true or generated, given the image."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for a, b in pairwise((4, *widths)):
            self.layers.extend([nn.Conv2d(a, b, 4, stride=2, padding=1), nn.LeakyReLU(0.2, True)])
        self.layers.append(nn.Conv2d(widths[-1], 1, 3, padding=1))

    def forward(self, depth: Tensor, image: Tensor) -> Tensor:
        """(B, 1, h, w) and (B, 3, H, W) -> (B, patches)."""
        return self.layers(torch.cat([depth, pool_to(image, depth.shape[-1])], dim=1)).flatten(1)


class DepthEncoder(nn.Sequential):
    """(B, 1, h, w) -> a (B, channels, h/8, w/8) feature map."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(*conv_blocks(1, *widths, stride=2))
        self.channels = widths[-1]


Method = Literal["apm", "apm_weighted", "concatenation", "sum", "fixed_sum", "bilinear", "tff"]

FREQUENCY_WEIGHTS = {"high": 1.0, "low": 1.0, "rgb": 0.1}
STAGE_TWO_WEIGHTS = {"frequency": 0.5, "depth": 1.0, "bilinear": 1.0}


class WeightedSum(nn.Module):
    """Σ weight · vector, over the names in `weights`. A lone vector passes unchanged."""

    def __init__(self, weights: Mapping[str, float], learned: bool) -> None:
        super().__init__()
        self.names = list(weights)
        learned = learned and len(weights) > 1
        values = list(weights.values()) if len(weights) > 1 else [1.0] * len(weights)
        self.weights = nn.Parameter(torch.tensor(values), requires_grad=learned)

    def forward(self, vectors: Mapping[str, Tensor]) -> Tensor:
        return (torch.stack([vectors[name] for name in self.names], dim=-1) * self.weights).sum(-1)


class LowRankBilinear(nn.Module):
    """The F_bp of Eq. 5: tanh of a sum of Hadamard products of projections."""

    def __init__(self, features: int, rank: int = 2, dropout: float = 0.1) -> None:
        super().__init__()
        self.left, self.right = (
            nn.ModuleList(
                nn.Sequential(nn.Dropout(dropout), nn.Linear(features, features), nn.Tanh())
                for _ in range(rank)
            )
            for _side in range(2)
        )

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        products = [u(a) * v(b) for u, v in zip(self.left, self.right, strict=True)]
        return torch.stack(products).sum(0).tanh()


class TwoStageFusion(nn.Module):
    """Named (B, D) vectors -> one. Eq. 4 joins the frequency views and Eq. 5 adds depth."""

    def __init__(self, views: Sequence[str], features: int, method: Method = "tff") -> None:
        super().__init__()
        learned = method in ("apm_weighted", "bilinear", "tff")
        first = {v: w if learned else 1.0 for v, w in FREQUENCY_WEIGHTS.items() if v in views}
        terms = ["frequency"] * bool(first) + ["depth"] * ("depth" in views)
        self.bilinear = None
        if len(terms) == 2 and method in ("bilinear", "tff"):
            self.bilinear = LowRankBilinear(features)
            terms = [*terms, "bilinear"] if method == "tff" else ["bilinear"]
        second = {
            term: 1.0 if method in ("apm", "sum") else STAGE_TWO_WEIGHTS[term] for term in terms
        }
        self.first = WeightedSum(first, learned) if first else None
        self.second = WeightedSum(second, learned)

    def forward(self, vectors: Mapping[str, Tensor]) -> Tensor:
        terms = dict(vectors)
        if self.first is not None:
            terms["frequency"] = self.first(vectors)
        if self.bilinear is not None:
            terms["bilinear"] = self.bilinear(terms["frequency"], terms["depth"])
        return self.second(terms)


class Concatenation(nn.Linear):
    """Named (B, D) vectors -> one, by a linear layer over all of them."""

    def __init__(self, views: Sequence[str], features: int) -> None:
        super().__init__(len(views) * features, features)

    def forward(self, vectors: Mapping[str, Tensor]) -> Tensor:  # type: ignore[override]
        return super().forward(torch.cat(list(vectors.values()), dim=1))


def build_fusion(views: Sequence[str], features: int, method: Method) -> nn.Module:
    if method == "concatenation":
        return Concatenation(views, features)
    return TwoStageFusion(views, features, method)


def learned_weights(network: nn.Module) -> dict[str, Tensor]:
    """The current value of every learned fusion weight, by name."""
    sums = [m for m in network.modules() if isinstance(m, WeightedSum) and m.weights.requires_grad]
    return {name: w for m in sums for name, w in zip(m.names, m.weights.detach(), strict=True)}


class Output(NamedTuple):
    logits: Tensor
    """(B,)"""
    fused: Tensor
    """(B, D)"""
    vectors: dict[str, Tensor]
    """Each view's (B, D) unit vector."""
    depth: Tensor | None
    """The generated (B, 1, h, w) maps."""


class Branch(nn.Module):
    """One view -> a (B, D) unit vector."""

    def __init__(self, encoder: Backbone | DepthEncoder, features: int, fusion: Method) -> None:
        super().__init__()
        self.encoder = encoder
        self.attention = attention_for(fusion, encoder.channels)
        self.projection = nn.Linear(encoder.channels, features)

    def forward(self, view: Tensor) -> Tensor:
        pooled = self.attention(self.encoder(view)).mean((2, 3))
        return normalize(self.projection(pooled).float(), dim=1)


class MultiBranchNetwork(nn.Module):
    """Encodes each view, fuses them and classifies. The `depth` view is generated from `image`."""

    def __init__(
        self,
        encoders: Mapping[str, Backbone | DepthEncoder],
        generator: DepthGenerator | None,
        features: int,
        fusion: Method,
    ) -> None:
        super().__init__()
        self.generator = generator
        self.branches = nn.ModuleDict({v: Branch(e, features, fusion) for v, e in encoders.items()})
        self.fusion = build_fusion(list(encoders), features, fusion)
        self.head = nn.Sequential(nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, 1))

    def forward(self, views: Mapping[str, Tensor]) -> Output:
        depth = None if self.generator is None else self.generator(views["image"])
        vectors = {
            name: branch(depth if name == "depth" else views[name])
            for name, branch in self.branches.items()
        }
        fused = self.fusion(vectors)
        return Output(self.head(fused).squeeze(1), fused, vectors, depth)


def attention_for(fusion: str, channels: int) -> nn.Module:
    """What a fusion method applies to each view's map before pooling.

    The paper only cites APM; channel and then spatial attention stands in for it.
    """
    if fusion in ("apm", "apm_weighted"):
        return CbamModule(channels)
    return SEModule(channels) if fusion == "concatenation" else nn.Identity()
