"""Camera effects on face crops, by Albumentations."""

from functools import cache
from typing import Any

import cv2
import numpy as np

from data_modules.media.products import Item


def add_camera_effects(item: Item, probability: float, seed: int) -> Item:
    """Lower the resolution, add noise and compress, each with `probability`."""
    if not probability:
        return item
    effects = _effects(probability)
    effects.set_random_seed(seed)
    changed = {"crop": effects(image=item["crop"])["image"]}
    if "context" in item:
        changed["context"] = np.stack([effects(image=each)["image"] for each in item["context"]])
    return item | changed


@cache
def _effects(probability: float) -> Any:
    import albumentations  # Slow to import, and off in the papers' recipes.

    resampling = {"downscale": cv2.INTER_AREA, "upscale": cv2.INTER_LINEAR}
    blurs = [
        albumentations.Downscale((0.25, 0.8), resampling),
        albumentations.GaussianBlur(sigma_limit=(0.3, 1.5)),
    ]
    return albumentations.Compose(
        [
            albumentations.OneOf(blurs, p=probability),
            albumentations.GaussNoise(std_range=(0.002, 0.015), p=probability),
            albumentations.ImageCompression(quality_range=(25, 90), p=probability),
        ]
    )
