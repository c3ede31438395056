"""The multi-branch network of Li and Sun (2024), Figure 2."""

from collections.abc import Mapping
from typing import NamedTuple

from timm.layers import SEModule
from timm.layers.cbam import CbamModule
from torch import Tensor, nn
from torch.nn.functional import normalize

from lightning_fas.modules.multi_branch.depth import DepthEncoder, DepthGenerator
from lightning_fas.modules.multi_branch.fusion import Method, build_fusion
from lightning_fas.networks.backbone import Backbone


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
