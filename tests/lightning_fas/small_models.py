"""Small models and pictures for the tests of decisions and explanations."""

import numpy as np
import torch
from PIL import Image
from skimage import data
from torch import nn

from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.media.images import resize
from data_modules.transforms.views import Views
from lightning_fas.modules import AntiSpoofingModule, MultiBranch, Prediction, StackedEnsemble

SIZE = 48
FACE = data.astronaut()[:256, 100:356]
LIVE, ATTACK = FACE.copy(), (FACE * (0.7, 0.9, 1)).astype(np.uint8)
"""By the lights of `redness`."""


class Own(AntiSpoofingModule):
    """A user's model over any network that maps an image to one logit."""

    def __init__(self, network):
        super().__init__(Inputs(FaceCrops(SIZE, frames=1), Views()))
        self.network, self.threshold = network, 0.0

    def forward(self, batch):
        logits = self.network(batch["image"])
        return Prediction(logits[:, 0], logits)


class Redness(nn.Module):
    def forward(self, image):
        return 10 * (image[:, 0] - image[:, 2]).mean((1, 2))[:, None]


def redness():
    """A model that calls a face live if it is redder than it is blue."""
    model = Own(Redness())
    model.inputs = Inputs(FaceCrops(SIZE), Views())
    return model


def beside(large, small):
    picture = np.full((256, 420, 3), 128, np.uint8)
    picture[:, :256], picture[40:200, 260:] = large, resize(small, 160, 160)
    return picture


def small_cnn():
    layers = []
    for channels, stride in ((3, 2), (8, 2), (8, 1)):
        layers += [nn.Conv2d(channels, 8, 3, stride, 1), nn.BatchNorm2d(8), nn.Hardswish(True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 1))


def multi_branch(**settings):
    depth = {"depth_size": 8, "generator_widths": [4, 4], "depth_widths": [8, 16]}
    tiny = {"backbone": "test_resnet", "backbone_stage": 1, "features": 16, "smcl_weight": 0}
    return MultiBranch(crop_size=SIZE, **depth, **tiny, **settings)


def ensemble(**settings):
    tiny = {"backbone": "test_resnet", "lstm_units": 8, "segment_length": 1, "matcher": "none"}
    return StackedEnsemble(**{"size": SIZE, **tiny, **settings})


def scene(rng, corner=None, size=SIZE):
    """A smooth, random picture, with a green patch at `corner`."""
    blobs = Image.fromarray(rng.integers(70, 180, (6, 6, 3), np.uint8))
    picture = np.array(blobs.resize((size, size), Image.Resampling.BICUBIC))
    if corner is not None:
        (y, x), side = corner, size // 4
        picture[y : y + side, x : x + side] = (0, 255, 0)
    return picture


def batch_of(model, pictures):
    pixels = torch.from_numpy(np.stack(pictures))
    if not model.inputs.window:
        return model.inputs.views({"crop": pixels})
    pixels, length = pixels[:, None], torch.ones(len(pixels), dtype=torch.long)
    coverage = torch.full_like(pixels[..., :1], 255)
    return model.inputs.views(
        {"mean": pixels, "first": pixels, "coverage": coverage, "length": length}
    )
