"""Attacks: footage of a subject, put on paper or on a screen and held up to the camera."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat

import cv2
import numpy as np
from numpy.random import Generator

from data_modules.transforms.fields import Size, glare, homography, mottle, stripes, wander

# The Beta distribution of how strongly a medium marks its picture, from 0 to 1. Most attacks are
# plain to see; the faint few keep error rates above zero.
STRENGTH_BETA = (1.2, 0.65)
PERIODS = (6, 11)  # Of the stripes, in pixels.


@dataclass(frozen=True)
class Medium:
    """What paper or a screen does to a picture. `texture` and `veil` are (H, W, 3) uint8.

    The picture is blurred, its colours are mixed by the (3, 3) `gamut`, it is darkened by
    `texture` (255 is not at all), and the stray light of `veil` is added.
    """

    blur: float
    gamut: np.ndarray
    texture: np.ndarray
    veil: np.ndarray

    def show(self, picture: np.ndarray) -> np.ndarray:
        picture = cv2.transform(cv2.GaussianBlur(picture, (5, 5), self.blur), self.gamut)
        return cv2.add(cv2.multiply(picture, self.texture, scale=1 / 255), self.veil)


def as_print(
    rng: Generator, footage: Iterator[np.ndarray], size: Size, length: int
) -> Iterator[np.ndarray]:
    """One frame, frozen on grainy paper."""
    pattern = 0.5 * mottle(rng, size, 2.5) + stripes(rng, size, PERIODS) * stripes(
        rng, size, PERIODS
    )
    paper = _medium(rng, size, pattern, tint=(1.08, 1.0, 0.88), edge=235)
    return _hold_up(rng, repeat(paper.show(next(footage)), length), size, length)


def as_replay(
    rng: Generator, footage: Iterator[np.ndarray], size: Size, length: int
) -> Iterator[np.ndarray]:
    """Every frame, on a bluish screen with moiré."""
    screen = _medium(rng, size, stripes(rng, size, PERIODS), tint=(0.88, 1.0, 1.15), edge=18)
    return _hold_up(rng, map(screen.show, footage), size, length)


def _medium(
    rng: Generator, size: Size, pattern: np.ndarray, tint: tuple[float, float, float], edge: int
) -> Medium:
    strength = rng.beta(*STRENGTH_BETA)
    fading = 0.5 * strength
    gamut = (1 - fading) * np.eye(3) + fading / 3
    texture = np.dstack([255 * (1 - strength * (0.3 + 0.1 * pattern))] * 3)
    lamp = glare(rng, size, (0.2, 0.8), (0.12, 0.35))
    veil = strength * (48 + 70 * lamp + 6 * pattern)[..., None] * tint
    if rng.random() < 0.8 * strength:
        border = _border(rng, size)
        texture[border], veil[border] = 0, edge
    texture, veil = (layer.clip(0, 255).astype(np.uint8) for layer in (texture, veil))
    return Medium(0.3 + strength, gamut, texture, veil)


def _border(rng: Generator, size: Size) -> np.ndarray:
    """(H, W) bool: the paper's margin or the screen's bezel, wide enough to reach into view."""
    left, top, right, bottom = rng.integers(18, 34, 4)
    border = np.ones(size[::-1], bool)
    border[top:-bottom, left:-right] = False
    return border


def _hold_up(
    rng: Generator, pictures: Iterable[np.ndarray], size: Size, length: int
) -> Iterator[np.ndarray]:
    """Tilt and move the flat pictures as a hand would."""
    tilts = rng.uniform(-7, 7, (4, 2)) + 2.5 * wander(rng, length, 8, (40, 90)).reshape(-1, 4, 2)
    drifts = 3 * wander(rng, length, 2, (30, 80))
    for picture, tilt, drift in zip(pictures, tilts, drifts, strict=True):
        view = homography(size, tilt + drift)
        yield cv2.warpPerspective(picture, view, size, borderMode=cv2.BORDER_REPLICATE)
