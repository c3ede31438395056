"""3×3 convolutions by Winograd's F(4×4, 3×3), for a CPU in float32.

A 6×6 tile gives its 4×4 outputs with 36 multiplications in place of 144. cuDNN has such kernels.
PyTorch on a CPU has none, and with AVX2 its channels-last weight gradient is slow as well.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

TILE, OUTPUTS = 6, 4
BAND = 192
"""Tiles transformed at once: few enough to stay in the processor's cache."""
MIN_CHANNELS = 64
"""With fewer, the transforms cost more than they save."""


def _matrices() -> list[Tensor]:
    """Toom–Cook: a convolution is a product of polynomials, evaluated at six points."""
    points = torch.tensor([0, 1, -1, 2, -0.5], dtype=torch.float64)
    image, kernel, output = (
        torch.cat([torch.vander(points, terms, True), torch.eye(terms)[-1:]])  # And at infinity.
        for terms in (TILE, 3, OUTPUTS)
    )
    return [torch.kron(m, m).float() for m in (image.inverse().T.contiguous(), kernel, output)]


IMAGE, KERNEL, OUTPUT = _matrices()


class Conv3x3(nn.Conv2d):
    """`nn.Conv2d`, padded and without bias, which is faster on channels-last float32 CPU maps."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, 3, stride, padding=1, bias=False)
        self.wide = stride == 1 and min(inputs, outputs) >= MIN_CHANNELS

    def forward(self, maps: Tensor) -> Tensor:
        if self.wide and _suits(maps):
            return _Winograd.apply(maps, self.weight)
        return super().forward(maps)


def _suits(maps: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    tiled = maps.shape[2] % OUTPUTS == maps.shape[3] % OUTPUTS == 0
    return tiled and maps.is_cpu and maps.dtype == torch.float32 and maps.stride(1) == 1


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(maps, weight)
        return _convolve(maps, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (maps, weight), needed = context.saved_tensors, context.needs_input_grad
        return (
            _convolve(gradient, weight.flip(2, 3).transpose(0, 1)) if needed[0] else None,
            _weight_gradient(maps, gradient) if needed[1] else None,
        )


def _convolve(maps: Tensor, weight: Tensor) -> Tensor:
    kernels = torch.tensordot(KERNEL, weight.flatten(2).permute(2, 1, 0), 1)
    shape = (len(maps), len(weight), *maps.shape[2:])
    result = torch.empty(shape, memory_format=torch.channels_last)
    for tiles, band in zip(_input_tiles(maps), _bands(result, OUTPUTS), strict=True):
        band.copy_(_apply(OUTPUT.T, (tiles @ kernels).transpose(0, 1)).view(band.shape))
    return result


def _weight_gradient(maps: Tensor, gradient: Tensor) -> Tensor:
    total = maps.new_zeros(TILE**2, maps.shape[1], gradient.shape[1])
    for tiles, band in zip(_input_tiles(maps), _bands(gradient, OUTPUTS), strict=True):
        total.baddbmm_(tiles.mT, _transform(OUTPUT, band))
    return torch.tensordot(KERNEL.T, total, 1).permute(2, 1, 0).unflatten(2, (3, 3))


def _input_tiles(maps: Tensor) -> Iterator[Tensor]:
    for images in _groups(maps):  # Padding the whole batch at once would copy it through memory.
        for band in _bands(nn.functional.pad(images, (1, 1, 1, 1)), TILE):
            yield _transform(IMAGE, band)


def _groups(maps: Tensor) -> tuple[Tensor, ...]:
    return maps.split(max(1, BAND // (maps.shape[2] // OUTPUTS * (maps.shape[3] // OUTPUTS))))


def _bands(maps: Tensor, side: int) -> Iterator[Tensor]:
    """(images, rows, columns, side, side, C) views of the tiles of (B, C, H, W) `maps`."""
    for images in _groups(maps):
        tiles = images.unfold(2, side, OUTPUTS).unfold(3, side, OUTPUTS).movedim(1, -1)
        yield from tiles.split(max(1, BAND // tiles.shape[2]), dim=1)


def _transform(matrix: Tensor, band: Tensor) -> Tensor:
    """-> (36, tiles, C)."""
    return _apply(matrix, band.reshape(-1, matrix.shape[1], band.shape[-1])).transpose(0, 1)


def _apply(matrix: Tensor, tiles: Tensor) -> Tensor:
    """`matrix @ tiles`, which `matmul` would fold into one slower product."""
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles)
