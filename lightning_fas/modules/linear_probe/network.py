"""What surrounds the frozen backbone: levelled pictures before it, and linear heads after it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from data_modules.transforms.views import Batch, ContextViews, normalise
from lightning_fas.modules.gathering import whole_batch

PEAK = 0.95


class LevelledViews(ContextViews):
    """Scales each crop until its brightest patch is nearly white, so dimming changes nothing."""

    def derive(self, picture: Tensor, random: bool = False) -> Batch:
        crops = picture.flatten(0, 1)
        peak = avg_pool2d(crops, 8).amax((1, 2, 3), keepdim=True).clamp(min=0.01)
        return {"picture": picture, "image": normalise(crops * PEAK / peak).reshape_as(picture)}


class Standardiser(nn.Module):
    """Gives (..., D) features zero mean and unit variance, by all the batches that it was shown."""

    mean: Tensor
    square: Tensor
    batches: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("square", torch.ones(width))
        self.register_buffer("batches", torch.tensor(0.0))

    def update(self, features: Tensor) -> None:
        rows = whole_batch(features.detach().float()).flatten(0, -2)
        self.batches += 1
        self.mean += (rows.mean(0) - self.mean) / self.batches
        self.square += (rows.square().mean(0) - self.square) / self.batches

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / (self.square - self.mean.square()).clamp(min=1e-6).sqrt()


class Heads(nn.Module):
    """(..., blocks · D) features -> (..., count, blocks) logits: `count` heads on each block."""

    def __init__(self, width: int, blocks: int, count: int) -> None:
        super().__init__()
        # The problem is convex, and a random start would only add noise.
        self.weight = nn.Parameter(torch.zeros(count, blocks, width // blocks))
        self.bias = nn.Parameter(torch.zeros(count, blocks))

    def forward(self, features: Tensor) -> Tensor:
        blocks = features.split(self.weight.shape[-1], dim=-1)
        logits = [block @ self.weight[:, number].T for number, block in enumerate(blocks)]
        return torch.stack(logits, dim=-1) + self.bias

    def penalty(self) -> Tensor:
        """The sum of each head's squared weights, as a mean over the blocks."""
        return self.weight.square().sum((0, 2)).mean()
