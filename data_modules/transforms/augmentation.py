"""Random changes to pictures: by Kornia on the device, and camera effects by Albumentations."""

import random
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Self

import cv2
import numpy as np
import torch
from kornia import augmentation as kornia
from torch import Tensor, nn
from torch.nn.functional import interpolate

from data_modules.media.products import Item


class Augmentation(nn.Module):
    """Applies transforms in order. Kornia's make one draw for each sample.

    All frames or crops of a sample thus get the same change, and its depth map the same geometry.

    Args:
        transforms: Kornia's 2-D augmentations, or any modules that recolour (N, 3, H, W) pictures.
    """

    def __init__(self, transforms: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.transforms = nn.ModuleList(transforms)

    @classmethod
    def standard(cls, flip: float, rotation: float, jitter: float) -> Self:
        """Mirroring, rotation and colour jitter. Each is left out at zero."""
        steps = [
            (flip, kornia.RandomHorizontalFlip(p=flip)),
            (rotation, kornia.RandomAffine(rotation, padding_mode="reflection", p=1)),
            (jitter, kornia.ColorJitter(jitter, jitter, jitter)),
        ]
        return cls([transform for strength, transform in steps if strength])

    def forward(self, picture: Tensor, depth: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """(B, ..., 3, H, W) in 0–1, and (B, 1, h, w) depth maps."""
        frames = list(picture.reshape(len(picture), -1, *picture.shape[-3:]).unbind(1))
        # Kornia draws positions in pixels, so the maps take the pictures' size meanwhile.
        maps = None if depth is None else interpolate(depth, picture.shape[-2:])
        for transform in self.transforms:
            draw = {}
            if isinstance(transform, kornia.AugmentationBase2D):
                draw = {"params": transform.forward_parameters(frames[0].shape)}
            frames = [transform(frame, **draw) for frame in frames]
            if maps is not None and isinstance(transform, kornia.GeometricAugmentationBase2D):
                maps = transform(maps, **draw)
        if depth is not None and maps is not None:
            depth = interpolate(maps, depth.shape[-2:], mode="area")
        return torch.stack(frames, dim=1).reshape_as(picture), depth

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Kornia keeps drawing on the CPU: it branches on its draws, and would wait for a GPU's."""
        for transform in self.transforms:
            if not isinstance(transform, kornia.AugmentationBase2D):
                transform._apply(fn)
        return self


def add_camera_effects(item: Item, probability: float, seed: int) -> Item:
    """Lower the resolution, add noise and compress, each with `probability`."""
    if not probability:
        return item
    effects = reseeded(_effects(probability), seed)
    changed = {"crop": effects(image=item["crop"])["image"]}
    if "context" in item:
        changed["context"] = np.stack([effects(image=each)["image"] for each in item["context"]])
    return item | changed


def reseeded(pipeline: Any, seed: int) -> Any:
    """Albumentations' `set_random_seed` gives each step the same draws, so all or none apply."""
    pipeline.set_random_state(np.random.default_rng(seed), random.Random(seed))
    return pipeline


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
