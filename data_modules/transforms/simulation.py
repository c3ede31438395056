"""Simulated copies of face crops: seen by another camera, or presented as an attack.

Both classes pass through the camera, so that a model cannot tell them apart by exposure, colour or
sharpness. Attacks are made from live faces, so that it cannot tell them apart by the person.
"""

import random
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import cv2
import numpy as np
from numpy.random import Generator

from data_modules.catalog.records import Record
from data_modules.media.images import resize
from data_modules.media.products import Item
from data_modules.transforms.augmentation import reseeded
from data_modules.transforms.fields import Size, bump, glare, homography, mottle, stripes

GLARE = (0.1, 0.9), (0.1, 0.5)
"""The ranges of a glare's place and radii, as shares of the picture."""
FILMED_ATTACKS = 1 / 3
"""The share of simulated attacks that also pass through the camera."""
DISTANT, DISTANT_HEIGHTS = 0.4, (48, 112)
"""The share of camera copies that lose detail as if the face were only so many pixels high."""


@dataclass(frozen=True)
class Simulation:
    """One simulated copy of every crop: through a `camera`, or of a live face as an `attack`."""

    kind: Literal["camera", "attack"]
    number: int
    """Tells the copies of one kind apart."""

    def applies_to(self, record: Record) -> bool:
        return self.kind == "camera" or record.is_live

    def __call__(self, item: Item, seed: int) -> Item:
        crops = np.stack([item["crop"], *item.get("context", ())])
        if self.kind == "attack":
            crops = as_attack(crops, item["crop_boxes"], seed)
        if self.kind == "camera" or np.random.default_rng([seed, 1]).random() < FILMED_ATTACKS:
            crops = through_camera(crops, item["crop_boxes"], seed)
        return item | {"crop": crops[0]} | ({"context": crops[1:]} if len(crops) > 1 else {})


def through_camera(crops: np.ndarray, faces: np.ndarray, seed: int) -> np.ndarray:
    """(K, H, W, 3) uint8 crops of one face, all with the same random faults.

    `faces` is (K, 4): the face's x, y, width and height in each crop.
    """
    rng = np.random.default_rng([seed, 2])
    if rng.random() < DISTANT:
        scales = np.minimum(1, rng.uniform(*DISTANT_HEIGHTS) / faces[:, 3])
        crops = np.stack([_coarser(*each) for each in zip(crops, scales, strict=True)])
    return np.asarray(reseeded(_camera(), seed)(images=crops)["images"])


def _coarser(crop: np.ndarray, scale: float) -> np.ndarray:
    size = _size(crop)
    return resize(resize(crop, *(max(1, round(scale * side)) for side in size)), *size)


@cache
def _camera() -> Any:
    import albumentations as A  # Slow to import, and not needed once the copies are cached.

    blurs = [A.GaussianBlur(sigma_limit=(0.5, 2.0)), A.MotionBlur((3, 9)), A.MedianBlur((3, 5))]
    light = [
        A.PlanckianJitter(temperature_limit=(3000, 12000)),
        A.MultiplicativeNoise((0.6, 1.15), per_channel=True),
    ]
    return A.Compose(
        [
            A.HorizontalFlip(),
            A.OneOf(blurs, p=0.2),
            A.OneOf(light, p=0.6),
            A.RandomGamma((70, 170), p=0.5),
            A.ColorJitter((1, 1), (0.9, 1.4), (0.5, 1.6), (-0.02, 0.02), p=0.5),
            A.MultiplicativeNoise((0.8, 1.4), p=0.3),
            A.ToGray(p=0.05),
            A.GaussNoise((0.005, 0.07), noise_scale_factor=0.7, p=0.3),
            A.MultiplicativeNoise((0.1, 0.7), p=0.35),
            A.UnsharpMask((5, 11), alpha=(0.5, 1.0), threshold=0, p=0.25),
            A.ImageCompression(quality_range=(8, 70), p=0.4),
        ]
    )


def as_attack(crops: np.ndarray, faces: np.ndarray, seed: int) -> np.ndarray:
    """A live face's (K, H, W, 3) uint8 crops as one random attack. `faces` is as above."""
    attack = random.Random(f"attack {seed}").choices(list(ATTACKS), list(ATTACKS.values()))[0]
    pictures = [
        attack(np.random.default_rng(seed), crop.astype(np.float32) / 255, face)
        for crop, face in zip(crops, faces, strict=True)
    ]
    return (255 * np.stack(pictures).clip(0, 1)).round().astype(np.uint8)


def _screen(rng: Generator, picture: np.ndarray, face: np.ndarray) -> np.ndarray:
    """A screen is brighter and bluer than the room. Its light bleeds, and its glass reflects."""
    size, unit = _size(picture), face[3] / 200
    tint = np.array([rng.uniform(0.9, 1.1), rng.uniform(0.9, 1.0), rng.uniform(0.95, 1.2)])
    shown = _saturate(picture, rng.uniform(0.7, 1.6)) ** rng.uniform(0.8, 1.6)
    shown *= rng.uniform(0.4, 0.85) / max(shown.mean(), 0.15) * tint
    shown = _blur(shown, rng.uniform(0.5, 2.5) * unit)
    shown += rng.uniform(0, 0.45) * (_blur(shown, rng.uniform(4, 14) * unit) - shown)
    moire = rng.uniform(0, 0.08) * (rng.random() < 0.3) * stripes(rng, size, (3, 12))
    veil = (rng.uniform(0, 0.1) + rng.uniform(0, 0.35) * _reflection(rng, size))[..., None]
    shown = shown.clip(0, 1) * (1 + moire[..., None]) * (1 - veil) + veil * tint
    return _held_up(rng, shown, picture, face, edge=rng.uniform(0, 0.15))


def _paper(rng: Generator, picture: np.ndarray, face: np.ndarray) -> np.ndarray:
    printed = _printed(rng, picture, face)
    return _held_up(rng, printed, picture, face, edge=rng.uniform(0.65, 0.95))


def _cut_out(rng: Generator, picture: np.ndarray, face: np.ndarray) -> np.ndarray:
    """A printed face with a scissor-cut edge, worn over the real one, at times with eye holes."""
    size, centre = _size(picture), face[:2] + face[2:] / 2
    printed = picture + rng.uniform(0.4, 1) * (_printed(rng, picture, face) - picture)
    turn = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(-5, 5), rng.uniform(1.0, 1.12))
    printed = cv2.warpAffine(printed, turn, size, borderMode=cv2.BORDER_REFLECT)
    angles = np.linspace(0, 2 * np.pi, 14, endpoint=False) + rng.uniform(-0.15, 0.15, 14)
    radii = face[2:] / 2 * rng.uniform(0.9, 1.3)
    mask = _polygon(size, centre + radii * np.stack([np.cos(angles), np.sin(angles)], axis=1))
    for side in (-1, 1) if rng.random() < 0.4 else ():
        eye = centre + face[2:] * (0.23 * side, -0.1)
        mask *= bump(size, eye, face[2:] * (0.12, 0.05)) < np.exp(-1)
    offset = (face[2:] * rng.uniform(-0.03, 0.03, 2)).astype(int)
    shadow = _blur(np.roll(mask, offset, (0, 1)), 0.02 * face[3])[..., None]
    return _over(printed, picture * (1 - rng.uniform(0.3, 0.7) * shadow), mask)


def _drawing(rng: Generator, picture: np.ndarray, face: np.ndarray) -> np.ndarray:
    """A few flat colours, and no texture."""
    width = 2 * int(face[3] * rng.uniform(0.01, 0.025)) + 3
    pixels = cv2.medianBlur((255 * picture).astype(np.uint8), width)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    levels = np.digitize(grey, np.quantile(grey, np.sort(rng.uniform(0.05, 0.9, 3))))
    levels = 2 * levels + (pixels[..., 0] > 1.15 * grey)  # Skin and lips get colours of their own.
    drawn = np.empty_like(picture)
    for level in np.unique(levels):
        drawn[levels == level] = picture[levels == level].mean(0)
    return _blur(_saturate(drawn, rng.uniform(0.8, 1.6)), 0.6)


ATTACKS = {_screen: 0.36, _paper: 0.36, _cut_out: 0.2, _drawing: 0.08}
"""How often each is drawn."""


def _printed(rng: Generator, picture: np.ndarray, face: np.ndarray) -> np.ndarray:
    """Ink has fewer colours and a weaker black, and flat paper takes the room's light evenly."""
    size, unit = _size(picture), face[3] / 200
    light = _blur(picture.mean(2), 25 * unit)[..., None] + 0.05
    ink = picture * (rng.uniform(0.4, 0.6) / light) ** rng.uniform(0.2, 0.7)
    ink = _saturate(ink.clip(0, 1), rng.uniform(0.5, 1.3)) ** rng.uniform(0.8, 1.25)
    black, white = rng.uniform(0.06, 0.25), rng.uniform(0.7, 1.0) * rng.uniform(0.9, 1.05, 3)
    ink = black + (white - black) * _blur(ink, rng.uniform(0.5, 1.8) * unit)
    grain = rng.uniform(0, 0.03) * mottle(rng, size, rng.uniform(1.2, 3))
    bands = rng.uniform(0, 0.04) * (rng.random() < 0.3) * stripes(rng, size, (3, 16))
    sheen = rng.uniform(0, 0.25) * glare(rng, size, *GLARE)
    shading = 1 + grain + bands + 0.05 * mottle(rng, size, size[0] / 2)
    return (ink * shading[..., None] + sheen[..., None]).astype(np.float32)


def _held_up(
    rng: Generator, shown: np.ndarray, room: np.ndarray, face: np.ndarray, edge: float
) -> np.ndarray:
    """Tilt the flat picture. Half end near the face, in an edge of that grey and then the room."""
    size = _size(shown)
    view = homography(size, rng.uniform(-0.05, 0.05, (4, 2)) * size)
    if rng.random() < 0.5:
        reach = face[2:] * rng.uniform(0.65, 1.4, (2, 2)) * [[-1], [1]]
        (left, top), (right, bottom) = face[:2] + face[2:] / 2 + reach
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        outer = corners + rng.uniform(0.02, 0.12) * face[3] * np.sign(corners - corners.mean(0))
        behind = _over(np.float32(edge), _blur(room[::-1], 2), _polygon(size, outer))
        shown = _over(shown, behind, _polygon(size, corners))
    return cv2.warpPerspective(shown.astype(np.float32), view, size, borderMode=cv2.BORDER_REFLECT)


def _reflection(rng: Generator, size: Size) -> np.ndarray:
    """(H, W) in 0–1: a lamp's glare, or the straight edges of a window."""
    if rng.random() < 0.5:
        return glare(rng, size, *GLARE)
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) + rng.uniform(-0.1, 0.1, (4, 2))
    window = (square * rng.uniform(0.15, 0.8, 2) + rng.uniform(-0.2, 0.7, 2)) * size
    return 0.6 * _blur(_polygon(size, window), rng.uniform(1, 8))


def _polygon(size: Size, corners: np.ndarray) -> np.ndarray:
    mask = np.zeros(size[::-1], np.uint8)
    cv2.fillPoly(mask, [corners.round().astype(np.int32)], (255,), cv2.LINE_AA)
    return mask.astype(np.float32) / 255


def _over(front: Any, back: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return back + (front - back) * mask[..., None]


def _saturate(picture: np.ndarray, factor: float) -> np.ndarray:
    grey = picture.mean(2, keepdims=True)
    return (grey + factor * (picture - grey)).clip(0, 1)


def _blur(picture: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def _size(picture: np.ndarray) -> Size:
    return picture.shape[1], picture.shape[0]
