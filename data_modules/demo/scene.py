"""A live subject: a portrait given a look of its own and a relief, moving in front of a wall.

The two public-domain portraits are those that our dependencies ship.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from matplotlib import cbook
from numpy.random import Generator
from PIL import Image
from skimage import data

from data_modules.transforms.fields import Size, bump, grid, mottle, wander

FACE_HEIGHT = 100

# Outlines of head and shoulders, as x, y, x, y, ... in the original pictures.
ASTRONAUT_OUTLINE = (
    "184 149 181 134 171 121 157 103 155 65 169 50 188 40 204 22 229 17 260 23 284 40 297 68 "
    "299 96 290 117 269 136 257 161 257 175 285 197 302 229 331 251 352 293 362 350 364 511 "
    "29 511 25 386 37 293 69 244 115 208 116 189 130 164 154 151"
)
HOPPER_OUTLINE = (
    "205 314 199 299 171 285 161 261 164 236 155 189 164 157 154 121 162 94 176 85 186 58 217 41 "
    "238 27 281 25 309 44 337 58 351 87 365 91 370 143 364 175 374 193 364 243 359 282 331 307 "
    "355 338 416 366 494 401 511 436 511 599 19 599 32 414 53 383 131 358 185 337"
)


@dataclass(frozen=True)
class Portrait:
    """An (H, W, 4) uint8 RGBA cut-out whose face is FACE_HEIGHT tall and centred on (x, y)."""

    pixels: np.ndarray
    centre: np.ndarray


def load_portraits() -> list[Portrait]:
    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        hopper = np.array(image)
    return [
        _cut_out(data.astronaut(), ASTRONAUT_OUTLINE, centre=(225, 116), face_height=116),
        _cut_out(hopper, HOPPER_OUTLINE, centre=(263, 222), face_height=215),
    ]


def _cut_out(
    image: np.ndarray, outline: str, centre: tuple[int, int], face_height: int
) -> Portrait:
    alpha = np.zeros(image.shape[:2], np.uint8)
    cv2.fillPoly(alpha, [np.array(outline.split(), np.int32).reshape(-1, 2)], 255)
    scale = FACE_HEIGHT / face_height
    pixels = np.dstack([image, cv2.GaussianBlur(alpha, (0, 0), 1 / scale)])
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return Portrait(pixels, scale * np.array(centre))


@dataclass(frozen=True)
class Scene:
    """Layers of one size: RGBA `person`, their `depth` towards the camera in pixels, RGB `wall`."""

    person: np.ndarray
    depth: np.ndarray
    wall: np.ndarray


def build_scene(rng: Generator, portrait: Portrait, size: Size) -> Scene:
    """The scene of the subject whom `rng` stands for."""
    centre = np.array(size) / 2 + rng.uniform(-5, 5, 2)
    face_height = rng.uniform(86, 98)
    person = _retouch(rng, _reshape(rng, portrait, size, centre, face_height))
    return Scene(person, _relief(size, centre, face_height), _paint_wall(rng, size))


def perform(rng: Generator, scene: Scene, length: int) -> Iterator[np.ndarray]:
    """(H, W, 3) uint8 frames in which the head turns and the body sways, while the wall stays."""
    x, y = grid(scene.depth.shape[::-1])
    turns = wander(rng, length, 2, periods=(35, 70)) * (0.22, 0.11)
    sways = wander(rng, length, 2, periods=(50, 110)) * (4, 2) + rng.uniform(-4, 4, 2)
    for (yaw, pitch), (across, down) in zip(turns.tolist(), sways.tolist(), strict=True):
        # A small turn moves each point in proportion to its depth: the parallax that planes lack.
        source = x + (yaw * scene.depth + across), y + (pitch * scene.depth + down)
        person = cv2.remap(scene.person, *source, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        alpha = person[..., 3] * np.float32(1 / 255)
        colour = cv2.cvtColor(person, cv2.COLOR_RGBA2RGB)
        yield cv2.blendLinear(colour, scene.wall, alpha, 1 - alpha)


def _paint_wall(rng: Generator, size: Size) -> np.ndarray:
    """An (H, W, 3) uint8 wall, hung with enough small things to give a tracker corners."""
    paint = rng.uniform(105, 165) + rng.uniform(-22, 22, 3)
    wall = np.full((*size[::-1], 3), paint, np.float32)
    for _ in range(60):
        left, top = rng.integers(size)
        width, height = rng.integers(6, 24, 2)
        colour = paint + rng.uniform(-75, 55) + rng.uniform(-35, 35, 3)
        wall[top : top + height, left : left + width] = colour
    shading = 1 + 0.06 * mottle(rng, size, 90) + 0.03 * mottle(rng, size, 4)
    return cv2.GaussianBlur(wall * shading[..., None], (0, 0), 0.5).clip(0, 255).astype(np.uint8)


def _reshape(
    rng: Generator, portrait: Portrait, size: Size, centre: np.ndarray, face_height: float
) -> np.ndarray:
    """Place the portrait, perhaps mirrored, with new proportions and gently displaced features."""
    x, y = grid(size) - centre[:, None, None]
    x, y = x + 1.6 * mottle(rng, size, 36), y + 1.6 * mottle(rng, size, 36)
    scale = FACE_HEIGHT / face_height
    source_x = portrait.centre[0] + x * scale * rng.choice((-1, 1)) * rng.uniform(0.9, 1.1)
    source = np.dstack([source_x, portrait.centre[1] + y * scale]).astype(np.float32)
    return cv2.remap(portrait.pixels, source, None, cv2.INTER_CUBIC)


def _retouch(rng: Generator, person: np.ndarray) -> np.ndarray:
    """Change the complexion by a gamma for each colour, which keeps black and white in place."""
    gamma = rng.uniform(0.85, 1.45) * rng.uniform(0.93, 1.07, 3)
    return (255 * (person / 255) ** (*gamma, 1)).astype(np.uint8)


def _relief(size: Size, centre: np.ndarray, face_height: float) -> np.ndarray:
    head = bump(size, centre, face_height * np.array((0.5, 0.7)))
    nose = bump(size, centre + np.array((0, 0.08 * face_height)), face_height * np.full(2, 0.14))
    return face_height * (0.42 * head + 0.1 * nose)
