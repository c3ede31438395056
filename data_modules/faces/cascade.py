"""MTCNN's three networks as one torch module, which serves preparation, prediction and export."""

from functools import cache
from pathlib import Path

import facenet_pytorch
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torchvision.ops import nms

from data_modules.faces.pixels import (
    Count,
    as_tensor,
    halve_towards,
    onnx_function,
    resize,
    size_of,
)
from data_modules.storage.downloads import verified

SHA256 = {
    "PNet": "a2a71925e0b9996a42f63e47efc1ca19043e69558b5c523b978d611dfae49c8f",
    "RNet": "bbb937de72efc9ef83b186c49f5f558467a1d7e3453a8ece0d71a886633f6a86",
    "ONet": "165bfbe42940416ccfb977545cf0e976d5bf321f67083ae2aaaa5c764280118d",
}
THRESHOLDS = (0.6, 0.7, 0.8)
CELL, STRIDE = 12, 2
"""The first network scores squares of this side, this far apart."""
PYRAMID_FACTOR = 0.709
PASSES = (
    # The short side to shrink to, the smallest face in pixels at that size, and a border to add.
    (240, 30, 0),  # Quick.
    (480, 24, 0),  # Small faces.
    (96, 48, 32),  # A face that fills the picture.
)


@cache
def load_networks() -> list[nn.Module]:
    # The weights are in a legacy format that recent torch refuses to load safely. Their hashes
    # are checked instead.
    folder = Path(facenet_pytorch.__file__).parent / "data"
    networks = []
    for name, sha256 in SHA256.items():
        with torch.device("meta"):  # Draws no random numbers.
            network = getattr(facenet_pytorch, name)(pretrained=False)
        file = verified(folder / f"{name.lower()}.pt", sha256)
        network.load_state_dict(torch.load(file, weights_only=False), assign=True)
        networks.append(network.eval().requires_grad_(False).to(memory_format=torch.channels_last))
    return networks


class Cascade(nn.Module):
    """One pass of the search for faces. A face of confidence `confident` ends the search."""

    def __init__(self, confident: float) -> None:
        super().__init__()
        self.confident = confident
        _, self.refine, self.confirm = load_networks()

    @torch.inference_mode()
    def search(self, frame: np.ndarray, passes: int) -> Tensor:
        """(N, 4) float64 x, y, width and height, largest first. `export` has this loop too."""
        boxes = torch.zeros(0, 4, dtype=torch.float64)
        for number in torch.arange(passes):
            go_on, boxes = self(as_tensor(frame), number, boxes)
            if not go_on:
                break
        return boxes

    def forward(self, frame: Tensor, number: Tensor, doubtful: Tensor) -> tuple[Tensor, Tensor]:
        """Whether to go on after pass `number`, and the sure faces, or else the first doubtful."""
        side, smallest, border = torch.tensor(PASSES, dtype=torch.float64)[number].split(1)
        size = size_of(frame).double()
        short, long = size.amin(0, True), size.amax(0, True)
        scale = torch.minimum(side / short, 4 * side / long).clamp(max=2)
        small = halve_towards(frame, (short * scale).clamp(min=1))
        small = resize(small, (size * scale).round().clamp(min=1).long())
        corners, confidence = self._detect(pad(small, (0, 0, *[border.long()[0]] * 4)), smallest)

        corners = (corners.double() - border) / scale
        boxes = torch.cat([corners[:, :2], corners[:, 2:] - corners[:, :2]], dim=1)
        found = short * scale > smallest
        sure = found & (confidence >= self.confident)
        go_on = sure.sum() == 0
        kept = sure | (found & go_on & (size_of(doubtful)[1] == 0))
        boxes = torch.cat([doubtful[go_on.expand(doubtful.shape[0])], boxes[kept]])
        return go_on, boxes[(boxes[:, 2] * boxes[:, 3]).argsort(descending=True)]

    def _detect(self, image: Tensor, smallest: Tensor) -> tuple[Tensor, Tensor]:
        """(N, 4) corners and (N,) confidences. Each later network takes all candidates at once."""
        sums = pad(image, (0, 0, 1, 0, 1, 0)).int()
        sums = sums.cumsum(0, dtype=torch.int32).cumsum(1, dtype=torch.int32)
        rows = pyramid(sums, CELL / smallest)
        rows = rows[nms(rows[:, :4], rows[:, 4], 0.7)]
        rows = _judged(self.refine, sums, _squared(_corrected(rows, 0)), 24, THRESHOLDS[1])
        rows = rows[nms(rows[:, :4], rows[:, 4], 0.7)]
        rows = _judged(self.confirm, sums, _squared(_corrected(rows, 1)), 48, THRESHOLDS[2])
        corners = _corrected(rows, 1)
        distinct = _not_nested(corners, rows[:, 4])
        return corners[distinct], rows[:, 4][distinct]


@onnx_function(None, 9, dtype=torch.float32)
def pyramid(sums: Tensor, scale: Tensor) -> Tensor:
    """The candidates at `scale`, and at each smaller one that the first network fits into."""
    go_on, rows = torch.tensor(True), torch.zeros(0, 9)
    while go_on:
        go_on, scale, rows = pyramid_level(sums, scale, rows)
    return rows


def pyramid_level(sums: Tensor, scale: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whether to go on, the next scale, and `rows` with the candidates of this scale added.

    A candidate is four corners, a score and four shifts.
    """
    size = size_of(sums) - 1
    width, height = (size.double() * scale + 1).long().clamp(min=CELL).unbind()
    shifts, scores = load_networks()[0](_patches(sums, pad(size, (2, 0))[None], width, height))
    cells = torch.cat([scores[0, 1:], shifts[0]]).permute(1, 2, 0)
    likely = cells[:, :, 0] >= THRESHOLDS[0]
    place = STRIDE * likely.nonzero()[:, [1, 0]].float()
    corners = (torch.cat([place + 1, place + CELL], dim=1) / scale.float()).floor()
    found = torch.cat([corners, cells[likely]], dim=1)
    scale = scale * PYRAMID_FACTOR
    go_on = (size.double().amin(0, True) * scale >= CELL)[0]
    return go_on, scale, torch.cat([rows, found[nms(corners, found[:, 4], 0.5)]])


def _patches(sums: Tensor, windows: Tensor, width: Count, height: Count) -> Tensor:
    """Each of (N, 4) windows, averaged down as by adaptive pooling: (N, 3, height, width) in ±1.

    `sums` is the image's summed-area table, so that a window's size costs nothing.
    """

    def edges(start: Tensor, end: Tensor, count: Count) -> tuple[Tensor, Tensor]:
        steps, length = torch.arange(count), end - start
        first = (steps * length).div(count, rounding_mode="trunc")
        last = ((steps + 1) * length + count - 1).div(count, rounding_mode="trunc")
        return start + first, start + last

    def at(rows: Tensor, columns: Tensor) -> Tensor:
        places = (rows * sums.shape[1])[:, :, None] + columns[:, None]
        return table.index_select(0, places.flatten())

    table = sums.reshape(-1, 3)
    left, right = edges(windows[:, 0:1], windows[:, 2:3], width)
    top, bottom = edges(windows[:, 1:2], windows[:, 3:4], height)
    total = at(bottom, right) - at(bottom, left) - at(top, right) + at(top, left)
    area = (bottom - top).float()[:, None, :, None] * (right - left).float()[:, None, None]
    return (total.float().reshape(-1, height, width, 3).permute(0, 3, 1, 2) / area - 127.5) / 128


def _judged(network: nn.Module, sums: Tensor, corners: Tensor, side: int, least: float) -> Tensor:
    """The candidates at `corners` that `network` scores over `least`."""
    size = size_of(sums) - 1
    whole = pad(corners, (0, 0, 1, 0)).long()  # The networks cannot take an empty batch.
    start = torch.minimum((whole[:, :2] - 1).clamp(min=0), size - 1)
    end = torch.maximum(torch.minimum(whole[:, 2:], size), start + 1)
    shifts, *_, scores = network(_patches(sums, torch.cat([start, end], dim=1), side, side))
    rows = torch.cat([corners, scores[1:, 1:], shifts[1:]], dim=1)
    return rows[rows[:, 4] > least]


def _corrected(rows: Tensor, extra: int) -> Tensor:
    """The corners, moved by their shifts, which are shares of a side plus `extra` pixels."""
    sides = rows[:, 2:4] - rows[:, :2] + extra
    return rows[:, :4] + rows[:, 5:] * torch.cat([sides, sides], dim=1)


def _squared(corners: Tensor) -> Tensor:
    sides = corners[:, 2:] - corners[:, :2]
    longer = torch.maximum(sides[:, :1], sides[:, 1:])
    start = corners[:, :2] + sides * 0.5 - longer * 0.5
    return torch.cat([start, start + longer], dim=1)


def _not_nested(corners: Tensor, scores: Tensor) -> Tensor:
    """Which boxes share at most 70% of the smaller one with any better box that is kept."""
    start, end = corners[:, :2], corners[:, 2:] + 1
    shared = (torch.minimum(end[:, None], end) - torch.maximum(start[:, None], start)).clamp(min=0)
    area = (end - start)[:, 0] * (end - start)[:, 1]
    nested = shared[:, :, 0] * shared[:, :, 1] > 0.7 * torch.minimum(area[:, None], area)
    rank = torch.arange(corners.shape[0])
    better = (scores[:, None] > scores) | ((scores[:, None] == scores) & (rank[:, None] > rank))
    hides, kept = nested & better, rank >= 0
    for _ in range(4):  # A hidden box hides no other. Each round settles one more link of a chain.
        kept = (hides & kept[:, None]).sum(0) == 0
    return kept
