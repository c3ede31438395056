"""ONNX functions for `media.images.resize` and `halve_towards`, rounding as OpenCV does.

ONNX's own Resize cannot average by area, and a model notices the difference.
"""

from collections.abc import Sequence

import torch
from onnx import FunctionProto, TensorProto
from onnxscript import opset17 as op
from onnxscript import script
from onnxscript.values import Opset
from torch import Tensor

from data_modules.faces.pixels import DOMAIN, Count, size_of
from lightning_fas.inference.export.tracing import as_function

ours = Opset(DOMAIN, 1)
ONE = 2048
"""OpenCV interpolates with whole weights that add up to this."""


def by_area(image: Tensor, size: Sequence[Count], lines: Tensor) -> Tensor:
    """The rows `lines` of the resized (H, W, 3) image. A pixel is the mean of what it covers."""
    for count, places in ((size[1], lines), (size[0], torch.arange(size[0]))):
        length = size_of(image)[1]
        step = length[None].double() / count
        start = places.double()[:, None] * step
        most: Count = step.ceil().long()[0] + 1
        sources = start.floor() + torch.arange(most)
        shares = (torch.minimum(sources + 1, start + step) - torch.maximum(sources, start)) / step
        rows = image.flatten(1)[torch.minimum(sources.long(), length - 1)]
        mixed = (shares.clamp(min=0).float()[:, :, None] * rows.float()).sum(1)
        image = mixed.reshape(places.shape[0], -1, 3).transpose(0, 1)
    return image.round().to(torch.uint8)


def linearly(image: Tensor, size: Sequence[Count], lines: Tensor) -> Tensor:
    """The same, interpolated. Float32 holds OpenCV's whole numbers exactly."""

    def neighbours(axis: int, places: Tensor) -> tuple[Tensor, Tensor]:
        """(2, N) positions in the image, and their weights."""
        length = size_of(image)[axis]
        place = ((places.double() + 0.5) * (length[None].double() / size[axis]) - 0.5).float()
        place = place if axis else torch.minimum(place.clamp(min=0), length - 1)
        before, share = place.floor().long(), place - place.floor()
        positions = torch.minimum(torch.stack([before, before + 1]).clamp(min=0), length - 1)
        return positions, (ONE * torch.stack([1 - share, share])).round()

    (columns, across), (rows, down) = neighbours(0, torch.arange(size[0])), neighbours(1, lines)
    # Whole rows are gathered fastest, so the columns become rows.
    turned = image.flatten(1)[rows.flatten()].T.reshape(image.shape[1], -1)
    mixed = (turned[columns].float() * (across / 16)[:, :, None]).sum(0).floor()
    mixed = (mixed.reshape(-1, 2, lines.shape[0]) * (down / 2**16)).floor().sum(1)
    return ((mixed + 2) * 0.25).to(torch.uint8).T.reshape(lines.shape[0], -1, 3)


@script(ours)
def in_bands(image, size, area):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
    """Three megabytes of the image at a time, or a large photo would take gigabytes."""
    one, height = op.Constant(value_int=1), op.Gather(size, 1)
    band = op.Max(one, height * op.Constant(value_int=3_000_000) / op.Size(image))
    none, three = op.Constant(value_ints=[0]), op.Constant(value_ints=[3])
    shape = op.Concat(none, op.Gather(size, [0]), three, axis=0)
    resized = op.Cast(op.ConstantOfShape(shape), to=TensorProto.UINT8)
    for number in range((height + band - one) / band):
        lines = op.Range(number * band, op.Min(height, (number + one) * band), one)
        if area:  # noqa: SIM108
            part = ours.by_area(image, size, lines)
        else:
            part = ours.linearly(image, size, lines)
        resized = op.Concat(resized, part, axis=0)
    return resized


@script(ours)
def resize(image, size):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
    now, zero = op.Gather(op.Shape(image), [1, 0]), op.Constant(value_int=0)
    shrinks = op.ReduceMin(now - size) >= zero
    halves = op.ReduceMax(op.Abs(now - size - size)) == zero  # OpenCV then interpolates too.
    if op.ReduceMax(op.Abs(now - size)) == zero:
        resized = op.Identity(image)
    else:
        resized = ours.in_bands(image, size, op.And(shrinks, op.Not(halves)))
    return resized


@script(ours)
def halve_towards(image, side):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
    size, twice = op.Gather(op.Shape(image), [1, 0]), op.Squeeze(side + side)
    large = op.Cast(op.ReduceMin(size, keepdims=0), to=TensorProto.DOUBLE) >= twice
    while large:
        size = size / op.Constant(value_int=2)
        image = ours.in_bands(image, size, op.Cast(0, to=TensorProto.BOOL))
        large = op.Cast(op.ReduceMin(size, keepdims=0), to=TensorProto.DOUBLE) >= twice
    return image


def resizing_functions() -> list[FunctionProto]:
    image = torch.zeros(9, 7, 3, dtype=torch.uint8)
    examples = {"image": image, "size": torch.tensor([4, 5]), "lines": torch.arange(2)}
    traced = [as_function(f.__name__, f, examples, ["resized"]) for f in (by_area, linearly)]
    return [*traced, *(each.to_function_proto() for each in (in_bands, resize, halve_towards))]
