"""How well a picture shows a face: its exposure, and the face's size and sharpness.

Darker skin must not count as a worse picture. So exposure is that of the whole picture's brightest
parts and not the face's mean, and sharpness is a ratio of contrasts.
"""

from typing import NamedTuple

import cv2
import numpy as np

from data_modules.media.images import halve_towards, resize

SIDE = 96
"""Faces are compared at this size, in pixels."""


class Quality(NamedTuple):
    exposure: float
    height: float
    """Of the face, in pixels."""
    sharpness: float
    """The contrast of the face's fine detail over that of its coarse features."""

    @classmethod
    def of(cls, frame: np.ndarray, face: np.ndarray) -> "Quality":
        """From an (H, W, 3) uint8 frame, and the part of it inside the face's box."""
        small = resize(halve_towards(face, SIDE), SIDE, SIDE)
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
        fine, medium, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.5, 5))
        sharpness = (fine - medium).std() / ((medium - coarse).std() + 1e-3)
        return cls(exposure_of(frame), len(face), float(sharpness))


def exposure_of(frame: np.ndarray) -> float:
    """The level, of 255, that the brightest 1% of the picture reach."""
    step = max(1, min(frame.shape[:2]) // SIDE)
    return float(np.percentile(frame[::step, ::step].max(axis=2), 99))
