"""SSAN's layers: a face's content, its style, and a content dressed in any style."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import instance_norm


def _down(before: int, after: int) -> nn.Conv2d:
    return nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)


def content_encoder(width: int) -> nn.Module:
    """Batch norm keeps what all pictures share. Its input is the backbone's last map."""
    return nn.Sequential(_down(width, width), nn.BatchNorm2d(width), nn.ReLU())


class StyleEncoder(nn.Module):
    """The backbone's maps, each half the size of the last -> (B, 2, width): a scale and a shift."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        width = widths[-1]
        self.steps = nn.ModuleList(
            nn.Sequential(_down(a, b), nn.InstanceNorm2d(b), nn.ReLU()) for a, b in pairwise(widths)
        )
        self.last = nn.Sequential(_down(width, width), nn.InstanceNorm2d(width))
        self.affine = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2 * width, bias=False)
        )

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        style = maps[0]
        for step, coarser in zip(self.steps, maps[1:], strict=True):
            style = step(style) + coarser
        return self.affine(self.last(style).amax((2, 3))).view(-1, 2, maps[-1].shape[1])


def adain(maps: Tensor, style: Tensor) -> Tensor:
    """Adaptive instance norm: each channel of each sample gets its `style`'s deviation and mean."""
    return instance_norm(maps) * style[:, 0, :, None, None] + style[:, 1, :, None, None]


class AdainBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.rectify = nn.ReLU()
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)

    def forward(self, maps: Tensor, style: Tensor) -> Tensor:
        hidden = self.rectify(adain(self.first(maps), style))
        return maps + adain(self.second(hidden), style)


class StyleAssembly(nn.Module):
    """(B, width, h, w) content and (B, 2, width) style -> (B, 2 · width) features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(AdainBlock(width) for _ in range(2))
        self.last = nn.Sequential(_down(width, 2 * width), nn.BatchNorm2d(2 * width))

    def forward(self, content: Tensor, style: Tensor) -> Tensor:
        for block in self.blocks:
            content = block(content, style)
        return self.last(content).mean((2, 3))
