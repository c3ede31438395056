"""Two-stage feature fusion (TFF), and the six methods that the paper compares it with."""

from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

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
