"""The four domains: each dataset has its own camera and light, the same for both classes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from data_modules.transforms.fields import Size, bump, grid, wander

MARGIN = 12  # Pixels of scene beyond each side of the frame, for the camera to shake into.
GAIN_UNIT = 128  # Lighting is kept as uint8, in which this value leaves a pixel as it is.


@dataclass(frozen=True)
class Camera:
    """Lengths are in pixels and `noise` in grey levels; `light` is a gain for R, G and B."""

    size: Size
    fps: int
    light: tuple[float, float, float]
    side_light: float
    vignette: float
    blur: float
    noise: float
    shake: float

    @property
    def scene_size(self) -> Size:
        return self.size[0] + 2 * MARGIN, self.size[1] + 2 * MARGIN


# fmt: off
CAMERAS = {
    #                       size        fps light               side   vignette blur noise shake
    "oulu_npu":      Camera((192, 256), 30, (1.04, 1.04, 1.06),  0.00, 0.05,    0.3, 1.5,  3.0),
    "casia_fasd":    Camera((256, 192), 25, (0.94, 1.00, 0.93),  0.20, 0.15,    0.6, 3.5,  2.0),
    "replay_attack": Camera((240, 180), 25, (1.04, 0.94, 0.84), -0.30, 0.30,    0.5, 2.5,  1.2),
    "msu_mfsd":      Camera((272, 192), 30, (0.90, 0.94, 1.04),  0.10, 0.20,    0.4, 2.0,  2.4),
}
# fmt: on


def film(
    rng: Generator, camera: Camera, views: Iterable[np.ndarray], length: int
) -> Iterator[np.ndarray]:
    """Turn uint8 RGB views of `camera.scene_size` into frames of `camera.size`."""
    lighting = _lighting(rng, camera)
    blur = camera.blur + rng.uniform(0, 0.3)  # Focus varies, so that softness alone is no proof.
    poses, noises = _shake(rng, camera, length), _noise(rng, camera, length)
    for view, pose, noise in zip(views, poses, noises, strict=True):
        frame = cv2.warpAffine(view, pose, camera.size, borderMode=cv2.BORDER_REPLICATE)
        frame = cv2.GaussianBlur(frame, (3, 3), blur)
        frame = cv2.multiply(frame, lighting, scale=1 / GAIN_UNIT)
        yield cv2.add(frame, noise, dtype=cv2.CV_8U)


def _lighting(rng: Generator, camera: Camera) -> np.ndarray:
    size = np.array(camera.size)
    side = 1 + camera.side_light * (grid(camera.size)[0] / size[0] - 0.5)
    vignette = 1 - camera.vignette * (1 - bump(camera.size, size / 2, size / 2))
    exposure = rng.uniform(0.9, 1.1) * rng.uniform(0.97, 1.03, 3)
    gain = (side * vignette)[..., None] * exposure * camera.light
    return (GAIN_UNIT * gain).astype(np.uint8)


def _shake(rng: Generator, camera: Camera, length: int) -> list[np.ndarray]:
    """A rigid (2, 3) map from scene to frame for each moment: a slow drift and a tremor."""
    path = wander(rng, length, 3, (30, 80)) + 0.3 * wander(rng, length, 3, (5, 12))
    centre = tuple(side / 2 for side in camera.scene_size)
    poses = []
    for across, down, roll in camera.shake * path:
        pose = cv2.getRotationMatrix2D(centre, 0.3 * roll, 1)
        pose[:, 2] += across - MARGIN, down - MARGIN
        poses.append(pose)
    return poses


def _noise(rng: Generator, camera: Camera, length: int) -> list[np.ndarray]:
    """Windows on one sheet of noise: fresh noise for each frame would cost more than the frame."""
    (width, height), slack = camera.size, 32
    sheet = rng.standard_normal((height + slack, width + slack, 3), dtype=np.float32)
    sheet = (camera.noise * sheet).round().astype(np.int16)
    return [sheet[y : y + height, x : x + width] for x, y in rng.integers(slack, size=(length, 2))]
