"""Cutting one face out of a frame, for preparation, prediction and export alike."""

from collections.abc import Sequence

import torch
from torch import Tensor

from data_modules.faces.pixels import resize, size_of
from data_modules.faces.quality import quality_of


def cut_face(
    frame: Tensor, box: Tensor, size: int, margins: Sequence[float], exact: bool
) -> dict[str, Tensor]:
    """From an (H, W, 3) uint8 frame and a float64 box, the arrays that `FaceCrops` describes."""
    windows = [crop_window(frame, box, margin, exact) for margin in margins]
    crop, *wider = (resize(cut(frame, window), torch.tensor([size, size])) for window in windows)
    within = [torch.cat([box[:2] - w[:2], box[2:]]) / w[2:].repeat(2) for w in windows]
    arrays = {
        "crop": crop,
        "crop_boxes": (size * torch.stack(within)).float(),
        "quality": quality_of(frame, cut(frame, crop_window(frame, box, 0, exact=True))),
    }
    return arrays | ({"context": torch.stack(wider)} if wider else {})


def crop_window(frame: Tensor, box: Tensor, margin: float, exact: bool = False) -> Tensor:
    """The square around `box`, `margin` larger, slid and if need be cut to fit the frame.

    Both are left, top, width and height. Padding would invent pixels, and tell a model how near the
    edge the face was. A cut square is squeezed when it is resized, which tells it the frame's
    shape. With `exact`, such a square shrinks instead, and a margin of zero gives the box itself,
    which any cropping of the picture leaves the same.
    """
    size, corner, extent = size_of(frame).double(), box[:2], box[2:]
    if exact and not margin:
        start = torch.minimum(corner.floor().clamp(min=0), size - 1)
        end = torch.minimum((corner + extent).ceil(), size)
        return torch.cat([start, (end - start).clamp(min=1)]).long()
    side = (extent.amax(0, True) * (1 + margin)).round().clamp(min=1)
    side = torch.minimum(side, size.amin(0, True)) if exact else side
    start = torch.minimum((corner + (extent - side) / 2).round(), size - side).clamp(min=0)
    return torch.cat([start, torch.minimum(side, size)]).long()


def cut(frame: Tensor, window: Tensor) -> Tensor:
    left, top, width, height = window.unbind()
    return frame[top : top + height, left : left + width]
