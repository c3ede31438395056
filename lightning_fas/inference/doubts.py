"""When a score is no ground for a decision, and what the person at the camera should do."""

from collections.abc import Iterable, Sequence

import numpy as np

from data_modules.faces.quality import Quality
from data_modules.media.products import Item

UNSURE = "unsure"
TOO_DARK = "the picture is too dark: add light"
LEAST_EXPOSURE = 40
LEAST_HEIGHT = 50
LEAST_SHARPNESS = 0.19
MOST_BLOCKINESS = 0.65
CLEARLY = 1.0
"""A frame that is this many logits from the threshold is clearly on its side."""


def doubt(
    faces: Sequence[Item], scores: np.ndarray, others: Iterable[float], threshold: float
) -> str:
    """Why a video is `unsure`; empty if it is not.

    Args:
        faces: Face crops of the person whom it shows.
        scores: The logit of each of its crops or segments.
        others: The score of everyone else in it, which is read only if it matters.
        threshold: The model's.
    """
    quality = Quality(*np.median([face["quality"] for face in faces], axis=0))
    if quality.exposure < LEAST_EXPOSURE:
        return TOO_DARK
    if quality.height < LEAST_HEIGHT:
        return f"the face is only {quality.height:.0f} px high: move closer"
    if quality.sharpness < LEAST_SHARPNESS:
        return "the face is blurred: hold still, and clean or focus the lens"
    if quality.blockiness > MOST_BLOCKINESS:
        return "the picture is compressed too heavily: send it at a higher quality"
    accepted = scores.mean() >= threshold
    if scores.min() < threshold - CLEARLY and (accepted or scores.max() > threshold + CLEARLY):
        return "the frames disagree: record one person, in one take"
    if accepted and not all(score >= threshold for score in others):
        return "another face looks like an attack: show one face only"
    return ""
