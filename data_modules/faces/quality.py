"""Measuring how well a picture shows a face. `Quality` says what each measure is.

Darker skin must not count as a worse picture. So exposure is that of the whole picture's brightest
parts and not the face's mean, and sharpness is a ratio of contrasts.
"""

import cv2
import numpy as np
import torch
from torch import Tensor

from data_modules.faces.pixels import Count, halve_towards, resize, size_of

SIDE = 96
"""Faces are compared at this size, in pixels."""
BLOCK = 8
"""The side of JPEG's blocks."""
LARGE_FACE = 448
"""On a face that is more pixels high, blocks and noise count less, as they fade in its crop."""
LUMA = torch.tensor([[0.299, 0.587, 0.114]])
BLURS = torch.from_numpy(
    np.stack([cv2.GaussianBlur(np.eye(SIDE), (1, 0), 0, sigmaY=s) for s in (0.7, 1.5, 5)])
).float()
"""Matrices that blur along one axis: finely, moderately and coarsely."""


def quality_of(frame: Tensor, face: Tensor) -> Tensor:
    """The fields of `Quality`, from an (H, W, 3) uint8 frame and its part inside the face's box."""
    height, grey = size_of(face)[1].float(), _grey(face)
    faded = (LARGE_FACE / height).clamp(max=1)
    faults = (faded * blockiness_of(grey), faded * noise_of(grey))
    return torch.stack([exposure_of(frame), height, sharpness_of(face), *faults])


def exposure_of(frame: Tensor) -> Tensor:
    step: Count = (size_of(frame).min() // SIDE).clamp(min=1)
    for axis in (0, 1):
        frame = frame.index_select(axis, torch.arange(0, frame.shape[axis], step))
    levels = frame.reshape(-1, 3).T.float().amax(0)
    return levels.topk(levels.shape[0] // 100 + 1).values.min()


def sharpness_of(face: Tensor) -> Tensor:
    side = torch.tensor([SIDE])
    grey = _grey(resize(halve_towards(face, side.double()), side.repeat(2)))
    fine, medium, coarse = BLURS @ grey @ BLURS.transpose(1, 2)
    return (fine - medium).std(correction=0) / ((medium - coarse).std(correction=0) + 1e-3)


def blockiness_of(grey: Tensor) -> Tensor:
    """The grid may start anywhere, as the picture may have been cropped since it was compressed."""
    excess = torch.tensor(0.0)
    for lines in (grey, grey.T):
        steps = (lines[1:] - lines[:-1]).abs().mean(1)
        blocks = size_of(lines)[1].sub(1) // BLOCK
        by_offset = steps[: blocks * BLOCK].reshape(-1, BLOCK).sum(0) / blocks.clamp(min=1)
        usual = (by_offset.sum() - by_offset.max()) / (BLOCK - 1)
        excess = excess + (by_offset.max() - usual) / (usual + 1) / 2
    return excess * (size_of(grey).min() > BLOCK)


def noise_of(grey: Tensor) -> Tensor:
    """Immerkær's estimate: second differences along both axes leave little but the noise."""
    down = grey[2:] + grey[:-2] - 2 * grey[1:-1]
    both = down[:, 2:] + down[:, :-2] - 2 * down[:, 1:-1]
    count = (size_of(grey) - 2).clamp(min=1).float().prod()
    return both.abs().sum() / count * (torch.pi / 2) ** 0.5 / 6


def _grey(image: Tensor) -> Tensor:
    planes = image.reshape(-1, 3).T.float()  # Onnxruntime is slow on many short rows.
    return (LUMA @ planes).round().reshape(image.shape[:2])
