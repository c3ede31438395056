"""Camera motion within a segment, as a rigid transform fitted by MSAC (Eq. 1).

A point is the complex number x + iy, in pixels, which makes a rotation one multiplication.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from data_modules.segments.matching import Features

HYPOTHESES = 128  # Finds a consensus of the smallest allowed share 199 times in 200.
REFITS = 3
MIN_INLIERS = 6
MIN_INLIER_SHARE = 0.2


@dataclass(frozen=True)
class Rigid:
    """The motion z -> rotation * z + shift, where |rotation| = 1. The default is no motion."""

    rotation: complex = 1
    shift: complex = 0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.rotation * points + self.shift

    def then(self, step: "Rigid") -> "Rigid":
        return Rigid(step.rotation * self.rotation, step.rotation * self.shift + step.shift)

    def undo(self, image: np.ndarray) -> np.ndarray:
        """Move an (H, W, C) image back to where it was before this motion, padding with zeros."""
        cos, sin = self.rotation.real, self.rotation.imag
        matrix = np.array([[cos, -sin, self.shift.real], [sin, cos, self.shift.imag]], float)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, image.shape[1::-1], flags=flags)


class Tracker:
    """Follows the camera from a segment's first frame. Frames are (H, W, 3) uint8, all one size.

    `failures` counts the frames whose motion could not be estimated.
    """

    def __init__(self, features: type[Features], first: np.ndarray) -> None:
        self.failures = 0
        self._features = features
        self._first = self._previous = self._features_of(first)
        self._motion = Rigid()
        self._rng = np.random.default_rng(0)

    def follow(self, frame: np.ndarray) -> Rigid:
        """The motion from the first frame to this one; failing that, the last motion known."""
        current = self._features_of(frame)
        if direct := self._estimate(self._first, current, guess=self._motion):
            self._motion = direct
        # Chaining adds up errors, so it only bridges frames that have lost sight of the first.
        elif step := self._estimate(self._previous, current, guess=Rigid()):
            self._motion = self._motion.then(step)
        else:
            self.failures += 1
        self._previous = current
        return self._motion

    def _estimate(self, start: Features, end: Features, guess: Rigid) -> Rigid | None:
        return msac(*start.match(end, guess), start.tolerance, self._rng)

    def _features_of(self, frame: np.ndarray) -> Features:
        return self._features(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))


def msac(
    source: np.ndarray, target: np.ndarray, tolerance: float, rng: np.random.Generator
) -> Rigid | None:
    """The motion that takes most of (N,) `source` to within `tolerance` pixels of `target`.

    None if too few pairs agree on one.
    """
    needed = max(MIN_INLIERS, MIN_INLIER_SHARE * len(source))
    if len(source) < needed:
        return None
    motion = _best_hypothesis(source, target, tolerance, rng)
    for _ in range(REFITS):
        inliers = np.abs(motion(source) - target) < tolerance
        if np.count_nonzero(inliers) < needed:
            return None
        motion = _least_squares(source[inliers], target[inliers])
    return motion


def _best_hypothesis(
    source: np.ndarray, target: np.ndarray, tolerance: float, rng: np.random.Generator
) -> Rigid:
    """Of motions that each fit two random pairs, the one with the least truncated squared error."""
    a, b = rng.integers(len(source), size=(2, HYPOTHESES, 1))
    rotations = np.exp(1j * np.angle((target[a] - target[b]) * np.conj(source[a] - source[b])))
    shifts = (target[a] + target[b] - rotations * (source[a] + source[b])) / 2
    errors = np.minimum(np.abs(rotations * source + shifts - target), tolerance)
    best = np.square(errors).sum(axis=1).argmin()
    return Rigid(rotations[best].item(), shifts[best].item())


def _least_squares(source: np.ndarray, target: np.ndarray) -> Rigid:
    start, end = source.mean(), target.mean()
    rotation = np.exp(1j * np.angle(np.vdot(source - start, target - end)))
    return Rigid(complex(rotation), complex(end - rotation * start))
