"""Shapes, movements and seeded noise over a picture, each smooth in space or in time."""

import cv2
import numpy as np
from numpy.random import Generator

Size = tuple[int, int]  # Width and height, in OpenCV's order.


def grid(size: Size) -> np.ndarray:
    """(2, H, W) float32: the x and the y of every pixel."""
    return np.indices(size[::-1], dtype=np.float32)[::-1]


def bump(size: Size, centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """An (H, W) float32 Gaussian hill of height 1. `centre` and `radii` are (x, y) in pixels."""
    x, y = grid(size)
    distance = ((x - centre[0]) / radii[0]) ** 2 + ((y - centre[1]) / radii[1]) ** 2
    return np.exp(-distance).astype(np.float32)


def homography(size: Size, shifts: np.ndarray) -> np.ndarray:
    """The (3, 3) view of a flat picture whose four corners have moved by (4, 2) `shifts`."""
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size
    return cv2.getPerspectiveTransform(
        corners.astype(np.float32), (corners + shifts).astype(np.float32)
    )


def generator(*key: object) -> Generator:
    """A stream that depends on `key` alone, so that clips can be made in any order."""
    return np.random.default_rng(list(repr(key).encode()))


def mottle(rng: Generator, size: Size, cell: float) -> np.ndarray:
    """(H, W) float32 noise of about unit deviation, in blotches about `cell` pixels wide."""
    shape = (int(size[1] / cell) + 2, int(size[0] / cell) + 2)
    coarse = rng.standard_normal(shape, dtype=np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def wander(rng: Generator, length: int, count: int, periods: tuple[float, float]) -> np.ndarray:
    """(length, count) smooth paths within ±1, with periods in the given range of frames."""
    period = rng.uniform(*periods, (2, 1, count))
    phase = rng.uniform(0, 2 * np.pi, (2, 1, count))
    major, minor = np.sin(2 * np.pi * np.arange(length)[:, None] / period + phase)
    return 0.7 * major + 0.3 * minor


def stripes(rng: Generator, size: Size, periods: tuple[float, float]) -> np.ndarray:
    """(H, W) wavy bands within ±1, as when one fine grid is seen through another."""
    x, y = grid(size)
    angle, period = rng.uniform(0, np.pi), rng.uniform(*periods)
    distance = x * np.cos(angle) + y * np.sin(angle) + 4 * mottle(rng, size, 80)
    return np.sin(2 * np.pi * distance / period)


def glare(
    rng: Generator, size: Size, places: tuple[float, float], radii: tuple[float, float]
) -> np.ndarray:
    """A random `bump`. The ranges of its place and radii are shares of the picture."""
    return bump(size, rng.uniform(*places, 2) * size, rng.uniform(*radii, 2) * size)
