"""Two ways to find the same points in two frames: FREAK descriptors and Lucas–Kanade flow.

A point is the complex number x + iy, in pixels.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import ClassVar, Protocol, Self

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


class Features(Protocol):
    """One grey frame. What it computes for matching is computed once, when first needed.

    `tolerance` is how many pixels off a true match can be. The lower it is, the less a swaying body
    passes for background.
    """

    tolerance: ClassVar[float]

    def __init__(self, grey: np.ndarray) -> None: ...

    def match(self, other: Self, guess: Guess) -> Matches:
        """(N,) points of this frame and the same points in `other`; some pairs are wrong.

        `guess` takes points of this frame to where they probably are in `other`.
        """


class FlowFeatures:
    """FAST corners, tracked into the other frame by pyramidal Lucas–Kanade."""

    tolerance: ClassVar[float] = 0.5

    def __init__(self, grey: np.ndarray) -> None:
        self.grey = grey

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


class FreakFeatures:
    """The paper's matcher: FAST corners, FREAK descriptors and Hamming distance."""

    tolerance: ClassVar[float] = 1.0

    def __init__(self, grey: np.ndarray) -> None:
        self.grey = grey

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
