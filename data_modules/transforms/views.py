"""From cached arrays to the tensors that a model reads, the frequency split among them."""

from collections.abc import Sequence

import torch
from kornia.augmentation import RandomErasing, RandomResizedCrop
from kornia.geometry.transform import resize
from torch import Tensor, nn

from data_modules.transforms.augmentation import Augmentation


class FrequencySplit(nn.Module):
    """Eq. 1: LF = up(pool to 1/2) and HF = gain · (I − up(pool to 1/4))."""

    def __init__(self, gain: float = 25.0) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 3, H, W) in 0–1 -> its low and high frequencies, the same size and unclipped."""
        # The gain would amplify half precision's rounding into a pattern of its own.
        with torch.autocast(image.device.type, enabled=False):
            image = image.float()
            return _blur(image, 2), self.gain * (image - _blur(image, 4))


def _blur(image: Tensor, factor: int) -> Tensor:
    size = (image.shape[-2], image.shape[-1])
    return resize(nn.functional.avg_pool2d(image, factor), size, "bilinear", align_corners=False)


Batch = dict[str, Tensor]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def to_float(pixels: Tensor) -> Tensor:
    """(..., H, W, C) uint8 -> (..., C, H, W) in 0–1."""
    axes = range(pixels.dim() - 3)
    return pixels.permute(*axes, len(axes) + 2, len(axes), len(axes) + 1).float() / 255


def normalise(picture: Tensor) -> Tensor:
    mean, std = _statistics(picture.device)
    return (picture - mean) / std


def denormalise(image: Tensor) -> Tensor:
    mean, std = _statistics(image.device)
    return image * std + mean


def _statistics(device: torch.device) -> Tensor:
    statistics = torch.tensor([IMAGENET_MEAN, IMAGENET_STD]).view(2, 3, 1, 1)
    return statistics.to(device, non_blocking=True)  # A plain copy would wait for the GPU.


class Views(nn.Module):
    """Adds `picture`, the face crop as (B, 3, H, W) in 0–1, and `image`, the same normalised."""

    def forward(self, batch: Batch, augmentation: Augmentation | None = None) -> Batch:
        """Training passes its `augmentation`, which also turns on any random views."""
        batch, picture = dict(batch), self.picture(batch)
        if augmentation is not None:
            depth = batch["depth"].unsqueeze(1) if "depth" in batch else None
            picture, depth = augmentation(picture, depth)
            if depth is not None:
                batch["depth"] = depth
        return batch | self.derive(picture, random=augmentation is not None)

    def picture(self, batch: Batch) -> Tensor:
        return to_float(batch["crop"])

    def derive(self, picture: Tensor, random: bool = False) -> Batch:
        return {"picture": picture, "image": normalise(picture)}


class CentredViews(Views):
    """`image` is (pixel − 127.5) / 128, as some papers have it, and not ImageNet-normalised."""

    def derive(self, picture: Tensor, random: bool = False) -> Batch:
        return {"picture": picture, "image": (255 * picture - 127.5) / 128}


class FrequencyViews(Views):
    """Adds the `low`, `high` and `rgb` views, each the size of the crop.

    `rgb` is a patch: a random 10–40% of the area with CutOut in training, else the central 25%.
    """

    def __init__(self, size: int, names: Sequence[str] = ("rgb", "low", "high")) -> None:
        """`names` are the views that the model reads."""
        super().__init__()
        self.size, self.names = size, names
        self.split = FrequencySplit()
        # A plain list keeps Kornia's generators out of the model's weights.
        self.random_patch = [
            RandomResizedCrop((size, size), scale=(0.1, 0.4), cropping_mode="resample"),
            RandomErasing(scale=(0.02, 0.25), value=0.5, p=0.5),
        ]

    def derive(self, picture: Tensor, random: bool = False) -> Batch:
        low, high = self.split(picture)
        views = super().derive(picture) | {"low": normalise(low), "high": high}
        if "rgb" in self.names:
            views["rgb"] = normalise(self._patch(picture, random))
        return {name: v.contiguous(memory_format=torch.channels_last) for name, v in views.items()}

    def _patch(self, picture: Tensor, random: bool) -> Tensor:
        if random:
            crop, cut_out = self.random_patch
            return cut_out(crop(picture))
        middle = slice(self.size // 4, self.size - self.size // 4)
        return resize(picture[..., middle, middle], (self.size, self.size), align_corners=False)


class ContextViews(Views):
    """`picture` and `image` are the face's crops at each margin: (B, crops, 3, H, W)."""

    def picture(self, batch: Batch) -> Tensor:
        crops = [batch["crop"].unsqueeze(1), *([batch["context"]] if "context" in batch else [])]
        return to_float(torch.cat(crops, dim=1))
