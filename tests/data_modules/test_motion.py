from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage import data

from data_modules.media.clips import open_clip
from data_modules.media.images import resize
from data_modules.segments.motion import FlowFeatures, FreakFeatures, Rigid, Tracker, msac

CLIPS = Path(__file__).parents[3] / "shared" / "data" / "clips"
WIDTH, HEIGHT = 320, 240
CORNERS = np.array([0, WIDTH, HEIGHT * 1j, WIDTH + HEIGHT * 1j])
SCENE = resize(data.astronaut(), 2 * WIDTH, 2 * HEIGHT)

no_contrib = not hasattr(getattr(cv2, "xfeatures2d", None), "FREAK_create")
freak = pytest.param(FreakFeatures, marks=pytest.mark.skipif(no_contrib, reason="needs contrib"))
each_matcher = pytest.mark.parametrize("features", [FlowFeatures, freak])
real_clips = pytest.mark.skipif(not CLIPS.is_dir(), reason="needs the real clips")


def shake(degrees, pixels, count=20):
    """Random turns about the centre, and shifts."""
    rng, centre = np.random.default_rng(0), CORNERS.mean()
    turns = np.exp(1j * np.radians(rng.uniform(-degrees, degrees, count)))
    shifts = rng.uniform(-pixels, pixels, (count, 2)) @ [1, 1j]
    return [Rigid(r, centre - r * centre + s) for r, s in zip(turns, shifts, strict=True)]


def film(scene, motion):
    """Move a scene of twice the frame's size, then halve it, as a sensor would."""
    r, s = motion.rotation, 2 * motion.shift + (1 - motion.rotation) * (0.5 + 0.5j)
    matrix = np.array([[r.real, -r.imag, s.real], [r.imag, r.real, s.imag]], float)
    moved = cv2.warpAffine(scene, matrix, scene.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
    return resize(moved, WIDTH, HEIGHT)


def corner_error(found, true):
    """Mean error at the frame's corners, in pixels of a 224×224 output."""
    error = found(CORNERS) - true(CORNERS)
    return np.hypot(error.real * 224 / WIDTH, error.imag * 224 / HEIGHT).mean()


def mean_error(features, scene, motions, noise=0):
    rng = np.random.default_rng(0)
    clean = np.stack([film(scene, motion) for motion in [Rigid(), *motions]])
    grain = noise * rng.standard_normal((*clean.shape[:3], 1), np.float32)
    first, *rest = (clean + grain).clip(0, 255).astype(np.uint8)
    tracker = Tracker(features, first)
    errors = [corner_error(tracker.follow(f), m) for f, m in zip(rest, motions, strict=True)]
    assert tracker.failures == 0
    return np.mean(errors)


def test_motions_compose_in_order():
    turn, slide = Rigid(1j, 0), Rigid(1, 3)
    assert turn.then(slide)(np.array([1])) == 3 + 1j
    assert slide.then(turn)(np.array([1])) == 4j


def test_undo_returns_a_pixel_to_where_it_was():
    image = np.zeros((9, 9), np.uint8)
    image[3, 6] = 255  # A quarter turn and 8 to the right take (3, 2) to (6, 3).
    assert np.argwhere(Rigid(1j, 8).undo(image)).tolist() == [[2, 3]]


def test_msac_ignores_a_majority_of_wrong_pairs():
    rng = np.random.default_rng(1)
    source, target = rng.uniform(0, 300, (2, 100, 2)) @ [1, 1j]
    true = Rigid(np.exp(0.3j), 5 - 7j)
    target[:35] = true(source[:35])
    assert msac(source, target, 1.0, rng)(CORNERS) == pytest.approx(true(CORNERS))


def test_msac_does_not_fit_a_zoom():
    source = np.random.default_rng(1).uniform(0, 300, (100, 2)) @ [1, 1j]
    assert msac(source, 1.2 * source, 1.0, np.random.default_rng(0)) is None


@pytest.mark.parametrize("count", [0, 1, 5])
def test_msac_needs_enough_pairs(count):
    points = np.arange(count) * (10 + 5j)
    assert msac(points, points, 1.0, np.random.default_rng(0)) is None


@each_matcher
@pytest.mark.parametrize(("degrees", "pixels"), [(0.1, 0.4), (1, 4), (6, 16)])
def test_a_known_shake_is_recovered(features, degrees, pixels):
    assert mean_error(features, SCENE, shake(degrees, pixels)) < 0.3


@each_matcher
def test_sensor_noise_is_not_taken_for_corners(features):
    scene = np.full_like(SCENE, 128)
    scene[120:360, 160:480] = SCENE[::2, ::2]
    assert mean_error(features, scene, shake(2, 8), noise=6) < 0.5


@each_matcher
def test_a_pan_beyond_the_first_frame_is_chained(features):
    panorama = np.hstack([data.astronaut()[:HEIGHT], data.coffee()[:HEIGHT]])
    tracker = Tracker(features, panorama[:, :WIDTH])
    for left in range(12, 408 + 1, 12):
        motion = tracker.follow(panorama[:, left : left + WIDTH])
    assert tracker.failures == 0
    assert corner_error(motion, Rigid(1, -408)) < 1


@each_matcher
def test_a_lost_frame_is_counted_and_keeps_the_last_motion(features):
    before, after = shake(2, 6, count=2)
    tracker = Tracker(features, film(SCENE, Rigid()))
    known = tracker.follow(film(SCENE, before))
    assert tracker.follow(np.zeros((HEIGHT, WIDTH, 3), np.uint8)) == known
    assert tracker.follow(resize(data.coffee(), WIDTH, HEIGHT)) == known
    assert corner_error(tracker.follow(film(SCENE, after)), after) < 0.3
    assert tracker.failures == 2


@real_clips
@each_matcher
@pytest.mark.parametrize("name", ["again", "book", "night"])
def test_real_clips(features, name):
    frames = [f for _, f in open_clip([CLIPS / f"{name}.mkv"]).frames(lambda i: i < 40)]
    assert mean_error(features, frames[0], shake(4, 12)) < 0.5

    # Their camera is fixed, and the person moves.
    first, *rest = (resize(frame, WIDTH, HEIGHT) for frame in frames)
    tracker = Tracker(features, first)
    assert np.mean([corner_error(tracker.follow(frame), Rigid()) for frame in rest]) < 0.5
