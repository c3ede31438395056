"""Synthetic images: a segment's stabilised mean blended with its first frame."""

import math
from collections.abc import Sequence

import torch
from kornia.enhance import add_weighted
from torch import Tensor, nn

from data_modules.errors import InputError
from data_modules.transforms.views import Batch, Views, to_float


class AlphaBlend(nn.Module):
    """Eq. 4, αA + (1 − α)F, for each α, with A the stabilised mean and F the first frame.

    Args:
        alphas: Weights of the mean. Above 1, the blend exaggerates what moved.
        fill_border: Replace A by A + (1 − c)F, with c the coverage, so that the first frame stands
            in for frames that had moved out of view. The literal Eq. 4 leaves a dark border.
    """

    def __init__(self, alphas: Sequence[float], fill_border: bool = True) -> None:
        super().__init__()
        self.alphas = tuple(float(alpha) for alpha in alphas)
        self.fill_border = fill_border
        if not self.alphas or not all(map(math.isfinite, self.alphas)):
            raise InputError(f"alphas must be one or more finite numbers, not {list(alphas)}")

    def forward(self, mean: Tensor, coverage: Tensor, first: Tensor) -> Tensor:
        """(..., 3, H, W), (..., 1, H, W), (..., 3, H, W) -> (..., alphas, 3, H, W), all in 0–1."""
        if self.fill_border:
            mean = mean + (1 - coverage) * first
        blends = [add_weighted(mean, alpha, first, 1 - alpha, 0.0) for alpha in self.alphas]
        return torch.stack(blends, dim=-4).clamp(0, 1)


class BlendViews(Views):
    """`picture` and `image` are a segment's blends: (B, alphas, 3, H, W), or (B, T, alphas, …)."""

    def __init__(self, alphas: Sequence[float], fill_border: bool = True) -> None:
        super().__init__()
        self.blend = AlphaBlend(alphas, fill_border)

    def picture(self, batch: Batch) -> Tensor:
        return self.blend(*(to_float(batch[name]) for name in ("mean", "coverage", "first")))
