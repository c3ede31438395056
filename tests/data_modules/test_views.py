import math

import pytest
import torch

from data_modules.transforms.augmentation import Augmentation
from data_modules.transforms.views import FrequencySplit, FrequencyViews, normalise


def literal_down_and_up(plane, factor):
    side = len(plane) // factor
    cells = plane.view(side, factor, side, factor)
    small = [[cells[y, :, x].mean() for x in range(side)] for y in range(side)]

    def neighbours(pixel):
        place = min(max((pixel + 0.5) / factor - 0.5, 0), side - 1)
        return [(math.floor(place), 1 - place % 1), (math.ceil(place), place % 1)]

    def value(row, column):
        return sum(small[y][x] * a * b for y, a in neighbours(row) for x, b in neighbours(column))

    return torch.tensor([[value(r, c) for c in range(len(plane))] for r in range(len(plane))])


def test_the_frequency_split_is_equation_1_even_under_mixed_precision():
    image = torch.rand(1, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu", torch.bfloat16):
        low, high = FrequencySplit()(image)
    for channel, plane in enumerate(image[0]):
        torch.testing.assert_close(low[0, channel], literal_down_and_up(plane, 2))
        torch.testing.assert_close(high[0, channel], 25 * (plane - literal_down_and_up(plane, 4)))


def test_test_views_are_fixed_and_only_the_high_one_is_left_unnormalised():
    crop = torch.zeros(1, 32, 32, 3, dtype=torch.uint8)
    crop[:, 8:24, 8:24] = 255
    views = FrequencyViews(32)({"crop": crop})
    low, high = FrequencySplit()(views["picture"])
    torch.testing.assert_close(views["rgb"], normalise(torch.ones(1, 3, 32, 32)))
    torch.testing.assert_close(views["low"], normalise(low))
    torch.testing.assert_close(views["high"], high)


def test_the_training_patch_covers_a_tenth_to_two_fifths_and_is_sometimes_cut_out():
    torch.manual_seed(0)
    ramp = torch.linspace(0, 1, 64).expand(64, 64)
    picture = torch.stack([ramp, ramp.T, torch.ones(64, 64)]).expand(200, 3, 64, 64)
    patches = FrequencyViews(64)._patch(picture, random=True)
    whole = patches[patches[:, 2].amin((1, 2)) > 0.9]
    area = (whole[:, :2].amax((2, 3)) - whole[:, :2].amin((2, 3))).prod(1)
    assert 70 < len(whole) < 130
    assert (area.min(), area.max()) == pytest.approx((0.1, 0.4), abs=0.03)


def test_the_depth_target_follows_the_pictures_geometry():
    torch.manual_seed(0)
    picture = torch.zeros(16, 3, 64, 64)
    picture[..., 16:28, 36:48] = 1
    pool = torch.nn.AvgPool2d(2)
    moved, depth = Augmentation.standard(flip=0.5, rotation=40, jitter=0)(
        picture, pool(picture[:, :1])
    )
    assert (pool(moved[:, :1]) - depth).abs().mean() < 0.005
    assert (moved - picture).abs().mean() > 0.03
