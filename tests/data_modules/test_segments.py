from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from skimage import data

from data_modules.errors import InputError, UnreadableError
from data_modules.media.clips import Clip, clip_of
from data_modules.media.images import resize
from data_modules.media.products import extract
from data_modules.segments import Segments

SCENE = data.astronaut()

no_contrib = not hasattr(getattr(cv2, "xfeatures2d", None), "FREAK_create")
freak = pytest.param("freak", marks=pytest.mark.skipif(no_contrib, reason="needs contrib"))
each_matcher = pytest.mark.parametrize("matcher", ["flow", freak])


def distil(frames, **settings):
    return extract(clip_of(frames), [Segments(**settings)])[0]


def numbered(count):
    """Flat 8×8 frames whose brightness is twice their index."""
    return [np.full((8, 8, 3), 2 * index, np.uint8) for index in range(count)]


def without(frames, damaged):
    whole = clip_of(frames)
    return Clip(whole.length, lambda wanted: whole.frames(lambda i: wanted(i) and i not in damaged))


def levels(entry, key):
    return [np.unique(item[key]).item() for item in entry.items]


def shaken(width, height, count=12):
    rng, scene = np.random.default_rng(0), resize(SCENE, width, height)
    frames = [scene]
    for _ in range(count - 1):
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-3, 3), 1)
        matrix[:, 2] += rng.uniform(-0.03, 0.03, 2) * min(width, height)
        frames.append(cv2.warpAffine(scene, matrix, (width, height), borderMode=cv2.BORDER_REFLECT))
    return frames


@pytest.mark.parametrize(
    ("count", "firsts", "means"),
    [
        (1, [0], [0]),
        (3, [0], [2]),
        (39, [0], [38]),
        (40, [0], [39]),
        (59, [0], [39]),
        (60, [0, 80], [39, 99]),
        (99, [0, 80], [39, 119]),
    ],
)
def test_where_segments_start_and_end(count, firsts, means):
    entry = distil(numbered(count), size=16, matcher="none")
    assert (levels(entry, "first"), levels(entry, "mean"), entry.note) == (firsts, means, "")


@pytest.mark.parametrize(("count", "wanted"), [(2, 2), (7, 5), (8, 8), (10, 10)])
def test_a_dropped_tail_is_not_asked_for(count, wanted):
    collector = Segments(length=5).collector(clip_of(numbered(count)))
    assert [i for i in range(count) if collector.wants(i)] == list(range(wanted))


def test_damaged_frames_do_not_shift_later_segments():
    clip = without(numbered(12), damaged={0, 4, 5, 6, 7, 11})
    (entry,) = extract(clip, [Segments(length=4, matcher="none")])
    assert (levels(entry, "first"), levels(entry, "mean")) == ([2, 16], [4, 18])


def test_a_clip_with_no_usable_frame_is_unreadable():
    with pytest.raises(UnreadableError):
        extract(without(numbered(5), damaged=range(4)), [Segments(length=4, matcher="none")])


@each_matcher
def test_a_still_is_its_own_mean(matcher):
    entry = distil([SCENE], size=128, matcher=matcher)
    (item,) = entry.items
    assert {key: (image.shape, image.dtype.name) for key, image in item.items()} == {
        "mean": ((128, 128, 3), "uint8"),
        "coverage": ((128, 128, 1), "uint8"),
        "first": ((128, 128, 3), "uint8"),
    }
    np.testing.assert_array_equal(item["mean"], item["first"])
    np.testing.assert_allclose(item["first"], resize(SCENE, 128, 128).astype(int), atol=1)
    assert (levels(entry, "coverage"), entry.note) == ([255], "")


@each_matcher
@pytest.mark.parametrize("shape", [(640, 480), (271, 481), (541, 961)])
def test_stabilising_undoes_a_shake_at_any_aspect_ratio(matcher, shape):
    frames = shaken(*shape)

    def blur(matcher):
        (item,) = distil(frames, matcher=matcher).items
        return np.abs(item["mean"] - item["first"].astype(float))[24:-24, 24:-24].mean()

    assert blur(matcher) < 3 < 15 < blur("none")


@each_matcher
def test_the_mean_is_zero_padded_and_coverage_says_by_how_much(matcher):
    first, panned = SCENE[:224, 100:324], SCENE[:224, 110:334]
    (item,) = distil([first, panned, panned, panned], matcher=matcher).items
    np.testing.assert_allclose(item["coverage"][2:-2, :9], 64)
    np.testing.assert_allclose(item["coverage"][2:-2, 11:-1], 255)
    np.testing.assert_allclose(item["mean"][:, :9], first[:, :9] / 4, atol=0.5)


@each_matcher
@pytest.mark.parametrize("side", [1, 8, 200])
def test_a_textureless_clip_is_averaged_and_says_so(matcher, side):
    frames = [resize(frame, side, side) for frame in numbered(8)]
    entry = distil(frames, length=4, matcher=matcher)
    assert (levels(entry, "mean"), levels(entry, "coverage")) == ([3, 11], [255, 255])
    assert entry.note == "motion could not be estimated for 6 of 8 frames"


@each_matcher
@pytest.mark.parametrize("side", [8, 24])
def test_tiny_textured_frames(matcher, side):
    frame = resize(SCENE, side, side)
    (item,) = distil([frame] * 3, size=side, matcher=matcher).items
    np.testing.assert_array_equal(item["mean"], frame)


@each_matcher
def test_joined_images_may_differ_in_size(matcher):
    entry = distil([SCENE, resize(SCENE, 300, 400), resize(SCENE, 1030, 700)], matcher=matcher)
    (item,) = entry.items
    assert np.abs(item["mean"] - item["first"].astype(float)).mean() < 2
    assert entry.note == ""


@each_matcher
def test_a_segment_depends_on_its_own_frames_alone(matcher):
    frames = shaken(256, 192)
    for frame in frames:
        frame.flags.writeable = False  # Other collectors share them.
    both, last = (distil(part, length=6, matcher=matcher) for part in (frames, frames[6:]))
    np.testing.assert_equal(both.items[1:], last.items)


@pytest.mark.parametrize(
    ("name", "value"),
    [("size", 0), ("size", 2.5), ("length", -1), ("length", True), ("matcher", "sift")],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(InputError, match=f"{name}.*{value}"):
        Segments(**{name: value})


def test_only_freak_needs_contrib(monkeypatch):
    monkeypatch.setattr(cv2, "xfeatures2d", SimpleNamespace(), raising=False)
    Segments(matcher="flow").check()
    with pytest.raises(InputError, match="--no-deps opencv-contrib-python-headless"):
        Segments().check()
