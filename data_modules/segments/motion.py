"""Camera motion within a segment, as a rigid transform fitted by MSAC (Eq. 1).

The same points are found in two frames by FREAK descriptors or by Lucas–Kanade flow. A point is
the complex number x + iy, in pixels, which makes a rotation one multiplication.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar, Self

import cv2
import numpy as np

from data_modules.errors import InputError

Matches = tuple[np.ndarray, np.ndarray]
Guess = Callable[[np.ndarray], np.ndarray]

FAST_THRESHOLD = 3  # Low, so that a plain wall still has corners.
FLOW_CORNERS = 70
FLOW_WINDOW = 8  # Small windows suffer least from rotation, and OpenCV vectorises by eights.
FLOW_LEVELS = 4
FREAK_CORNERS = 180  # More than for flow: these corners are only known to the nearest pixel.
FREAK_SCALE = 16.0
FREAK_MARGIN = 40  # Just over the pattern's radius at that scale.
FREAK_RATIO = 0.8  # A match must be this much nearer than the runner-up.
HYPOTHESES = 128  # Finds a consensus of the smallest allowed share 199 times in 200.
REFITS = 3
MIN_INLIERS = 6
MIN_INLIER_SHARE = 0.2


class Features:
    """One grey frame. What it computes for matching is computed once, when first needed.

    `tolerance` is how many pixels off a true match can be. The lower it is, the less a swaying body
    passes for background.
    """

    tolerance: ClassVar[float]

    def __init__(self, grey: np.ndarray) -> None:
        self.grey = grey

    def match(self, other: Self, guess: Guess) -> Matches:
        """(N,) points of this frame and the same points in `other`; some pairs are wrong.

        `guess` takes points of this frame to where they probably are in `other`.
        """
        raise NotImplementedError


class FlowFeatures(Features):
    """FAST corners, tracked into the other frame by pyramidal Lucas–Kanade."""

    tolerance = 0.5

    @cached_property
    def corners(self) -> np.ndarray:
        return _as_points(cv2.KeyPoint_convert(_spread_corners(self.grey, FLOW_CORNERS)))

    def match(self, other: Self, guess: Guess) -> Matches:
        if not len(self.corners):
            return self.corners, self.corners
        tracked, status, _ = cv2.calcOpticalFlowPyrLK(
            self.grey,
            other.grey,
            _as_pairs(self.corners),
            _as_pairs(guess(self.corners)),
            winSize=(FLOW_WINDOW, FLOW_WINDOW),
            maxLevel=FLOW_LEVELS,
            criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        found = status.ravel() == 1
        return self.corners[found], _as_points(tracked)[found]


class FreakFeatures(Features):
    """The paper's matcher: FAST corners, FREAK descriptors and Hamming distance."""

    tolerance = 1.0

    @cached_property
    def described(self) -> tuple[np.ndarray, np.ndarray]:
        """(N,) corners and their (N, 64) uint8 descriptors."""
        corners = _spread_corners(self.grey, FREAK_CORNERS)
        # FREAK drops corners near the edge, which is where the background is.
        padded = cv2.copyMakeBorder(self.grey, *[FREAK_MARGIN] * 4, cv2.BORDER_REPLICATE)
        for corner in corners:
            corner.pt = (corner.pt[0] + FREAK_MARGIN, corner.pt[1] + FREAK_MARGIN)
        corners, descriptors = _freak().compute(padded, corners)
        return _as_points(cv2.KeyPoint_convert(corners)) - FREAK_MARGIN * (1 + 1j), descriptors

    def match(self, other: Self, guess: Guess) -> Matches:
        (here, ours), (there, theirs) = self.described, other.described
        if min(len(here), len(there)) < 2:
            return here[:0], there[:0]
        distance, nearest = cv2.batchDistance(
            ours, theirs, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=2
        )
        distinct = distance[:, 0] < FREAK_RATIO * distance[:, 1]
        return here[distinct], there[nearest[distinct, 0]]


def require_freak() -> None:
    # The plain wheel can leave an empty `xfeatures2d` behind, so look for the function itself.
    if not hasattr(getattr(cv2, "xfeatures2d", None), "FREAK_create"):
        raise InputError(
            "the matcher 'freak' needs OpenCV contrib: run `pip install --force-reinstall "
            "--no-deps opencv-contrib-python-headless`, or choose the matcher 'flow'"
        )


@cache
def _freak() -> cv2.Feature2D:
    """One descriptor for the process, since its tables take 20 ms to build."""
    require_freak()
    # Camera shake turns and scales a patch too little for normalising either to pay.
    return cv2.xfeatures2d.FREAK_create(
        orientationNormalized=False, scaleNormalized=False, patternScale=FREAK_SCALE
    )


def _spread_corners(grey: np.ndarray, count: int) -> list[cv2.KeyPoint]:
    """The `count` strongest FAST corners, at most one from each of twice as many square cells.

    The grid stops a patterned shirt from outvoting the background.
    """
    smooth = cv2.GaussianBlur(grey, (3, 3), 0)  # Or sensor noise fills every flat cell.
    corners = cv2.FastFeatureDetector_create(FAST_THRESHOLD).detect(smooth)
    if not corners:
        return []
    strongest = np.argsort([-corner.response for corner in corners], kind="stable")
    cell = np.sqrt(grey.size / (2 * count))
    column, row = (cv2.KeyPoint_convert(corners)[strongest] // cell).T
    _, winners = np.unique(row * grey.shape[1] + column, return_index=True)
    return [corners[index] for index in strongest[np.sort(winners)[:count]]]


def _as_points(pairs: np.ndarray) -> np.ndarray:
    return np.asarray(pairs, np.float32).reshape(-1).view(np.complex64)


def _as_pairs(points: np.ndarray) -> np.ndarray:
    return points.astype(np.complex64).view(np.float32).reshape(-1, 2)


@dataclass(frozen=True)
class Rigid:
    """The motion z -> rotation * z + shift, where |rotation| = 1. The default is no motion."""

    rotation: complex = 1
    shift: complex = 0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.rotation * points + self.shift

    def then(self, step: "Rigid") -> "Rigid":
        return Rigid(step.rotation * self.rotation, step.rotation * self.shift + step.shift)

    def undo(self, image: np.ndarray) -> np.ndarray:
        """Move an (H, W, C) image back to where it was before this motion, padding with zeros."""
        cos, sin = self.rotation.real, self.rotation.imag
        matrix = np.array([[cos, -sin, self.shift.real], [sin, cos, self.shift.imag]], float)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, image.shape[1::-1], flags=flags)


class Tracker:
    """Follows the camera from a segment's first frame. Frames are (H, W, 3) uint8, all one size.

    `failures` counts the frames whose motion could not be estimated.
    """

    def __init__(self, features: type[Features], first: np.ndarray) -> None:
        self.failures = 0
        self._features = features
        self._first = self._previous = self._features_of(first)
        self._motion = Rigid()
        self._rng = np.random.default_rng(0)

    def follow(self, frame: np.ndarray) -> Rigid:
        """The motion from the first frame to this one; failing that, the last motion known."""
        current = self._features_of(frame)
        if direct := self._estimate(self._first, current, guess=self._motion):
            self._motion = direct
        # Chaining adds up errors, so it only bridges frames that have lost sight of the first.
        elif step := self._estimate(self._previous, current, guess=Rigid()):
            self._motion = self._motion.then(step)
        else:
            self.failures += 1
        self._previous = current
        return self._motion

    def _estimate(self, start: Features, end: Features, guess: Rigid) -> Rigid | None:
        return msac(*start.match(end, guess), start.tolerance, self._rng)

    def _features_of(self, frame: np.ndarray) -> Features:
        return self._features(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))


def msac(
    source: np.ndarray, target: np.ndarray, tolerance: float, rng: np.random.Generator
) -> Rigid | None:
    """The motion that takes most of (N,) `source` to within `tolerance` pixels of `target`.

    None if too few pairs agree on one.
    """
    needed = max(MIN_INLIERS, MIN_INLIER_SHARE * len(source))
    if len(source) < needed:
        return None
    motion = _best_hypothesis(source, target, tolerance, rng)
    for _ in range(REFITS):
        inliers = np.abs(motion(source) - target) < tolerance
        if np.count_nonzero(inliers) < needed:
            return None
        motion = _least_squares(source[inliers], target[inliers])
    return motion


def _best_hypothesis(
    source: np.ndarray, target: np.ndarray, tolerance: float, rng: np.random.Generator
) -> Rigid:
    """Of motions that each fit two random pairs, the one with the least truncated squared error."""
    a, b = rng.integers(len(source), size=(2, HYPOTHESES, 1))
    rotations = np.exp(1j * np.angle((target[a] - target[b]) * np.conj(source[a] - source[b])))
    shifts = (target[a] + target[b] - rotations * (source[a] + source[b])) / 2
    errors = np.minimum(np.abs(rotations * source + shifts - target), tolerance)
    best = np.square(errors).sum(axis=1).argmin()
    return Rigid(rotations[best].item(), shifts[best].item())


def _least_squares(source: np.ndarray, target: np.ndarray) -> Rigid:
    start, end = source.mean(), target.mean()
    rotation = np.exp(1j * np.angle(np.vdot(source - start, target - end)))
    return Rigid(complex(rotation), complex(end - rotation * start))
