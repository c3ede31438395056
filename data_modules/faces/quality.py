"""How well a picture shows a face: its exposure, and the face's size, sharpness and blockiness.

Darker skin must not count as a worse picture. So exposure is that of the whole picture's brightest
parts and not the face's mean, and sharpness is a ratio of contrasts.
"""

from typing import NamedTuple

import cv2
import numpy as np

from data_modules.media.images import halve_towards, resize

SIDE = 96
"""Faces are compared at this size, in pixels."""
BLOCK, LARGE_FACE = 8, 448
"""JPEG's blocks, in pixels. On a face higher than the second, they shrink away in its crop."""


class Quality(NamedTuple):
    exposure: float
    height: float
    """Of the face, in pixels."""
    sharpness: float
    """The contrast of the face's fine detail over that of its coarse features."""
    blockiness: float
    """How much more the face changes at the edges of JPEG's blocks than inside them."""

    @classmethod
    def of(cls, frame: np.ndarray, face: np.ndarray) -> "Quality":
        """From an (H, W, 3) uint8 frame, and the part of it inside the face's box."""
        small = resize(halve_towards(face, SIDE), SIDE, SIDE)
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
        fine, medium, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.5, 5))
        sharpness = (fine - medium).std() / ((medium - coarse).std() + 1e-3)
        return cls(exposure_of(frame), len(face), float(sharpness), blockiness_of(face))


def blockiness_of(face: np.ndarray) -> float:
    """The grid may start anywhere, as the picture may have been cropped since it was compressed."""
    if min(face.shape[:2]) <= BLOCK:
        return 0.0
    grey, excess = cv2.cvtColor(face, cv2.COLOR_RGB2GRAY).astype(np.float32), 0.0
    for lines in (grey, grey.T):
        steps = np.abs(np.diff(lines)).mean(0)
        by_offset = steps[: len(steps) // BLOCK * BLOCK].reshape(-1, BLOCK).mean(0)
        usual = (by_offset.sum() - by_offset.max()) / (BLOCK - 1)
        excess += (by_offset.max() - usual) / (usual + 1) / 2
    return float(excess * min(1, LARGE_FACE / len(face)))


def exposure_of(frame: np.ndarray) -> float:
    """The level, of 255, that the brightest 1% of the picture reach."""
    step = max(1, min(frame.shape[:2]) // SIDE)
    return float(np.percentile(frame[::step, ::step].max(axis=2), 99))
