"""The depth GAN and the encoder of its maps."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate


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
