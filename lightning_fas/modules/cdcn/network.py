"""The CDCN++ network, from a face to its depth map."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate

STEM, BLOCKS, GATES = 64, ((128, 204, 128), (153, 128, 179, 128), (128, 153, 128)), (7, 5, 3)


class CentralDifference(nn.Conv2d):
    """A 3×3 convolution, less θ × the 1×1 convolution by its summed kernel.

    The second only changes the kernel's centre, so one convolution does both.
    """

    centre: Tensor

    def __init__(self, before: int, after: int, theta: float) -> None:
        super().__init__(before, after, 3, padding=1, bias=False)
        self.register_buffer("centre", torch.zeros(3, 3), persistent=False)
        self.centre[1, 1] = theta

    def forward(self, maps: Tensor) -> Tensor:
        kernel = self.weight - self.centre * self.weight.sum((2, 3), keepdim=True)
        return conv2d(maps, kernel, padding=1)


def _layers(widths: list[int], theta: float) -> list[nn.Module]:
    return [
        nn.Sequential(CentralDifference(a, b, theta), nn.BatchNorm2d(b), nn.ReLU(True))
        for a, b in pairwise(widths)
    ]


class SpatialGate(nn.Module):
    """Weighs each position by a convolution of the mean and the maximum over its channels."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(2, 1, size, padding=size // 2, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        summary = torch.stack([maps.mean(1), maps.amax(1)], dim=1)
        return maps * self.convolution(summary).sigmoid()


class DepthNetwork(nn.Module):
    """(B, 3, H, W) -> a (B, 1, size, size) depth map, and the (B, D) mean of its features."""

    def __init__(self, width: float, theta: float, size: int) -> None:
        """`width` multiplies the published numbers of channels."""
        super().__init__()
        stem, *blocks = ([max(1, round(width * c)) for c in b] for b in ((STEM,), *BLOCKS))
        self.size, self.stem = size, nn.Sequential(*_layers([3, *stem], theta))
        self.blocks = nn.ModuleList(
            nn.Sequential(*_layers([before[-1], *block], theta), nn.MaxPool2d(3, 2, 1))
            for before, block in pairwise([stem, *blocks])
        )
        self.gates = nn.ModuleList(map(SpatialGate, GATES))
        last = blocks[-1][-1]
        (self.join,) = _layers([len(blocks) * last, last], theta)
        self.head = nn.Sequential(CentralDifference(last, 1, theta), nn.ReLU())

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        maps, scales = self.stem(image), []
        for block, gate in zip(self.blocks, self.gates, strict=True):
            maps = block(maps)
            scales.append(interpolate(gate(maps), (self.size, self.size), mode="bilinear"))
        joined = self.join(torch.cat(scales, dim=1))
        return self.head(joined).float(), joined.mean((2, 3))
