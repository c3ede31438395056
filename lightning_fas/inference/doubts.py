"""The rules that turn scores into a decision, and what the person at the camera should do."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from data_modules.catalog.records import ATTACK, LIVE
from data_modules.faces.crops import Quality
from data_modules.media.products import NO_FACE, Item

UNSURE = "unsure"
TOO_DARK = "the picture is too dark: add light"
LEAST_EXPOSURE = 40
LEAST_HEIGHT = 50
LEAST_SHARPNESS = 0.19
MOST_BLOCKINESS = 0.65
MOST_NOISE = 7
CLEARLY = 1.0
"""A frame that is this many logits from the threshold is clearly on its side."""


def rules(
    quality: Quality, scores: Any, others: Any, threshold: float
) -> list[tuple[Any, str, str]]:
    """Each rule's condition, decision and reason. The first whose condition holds decides.

    `export` traces this, so it must work on tensors as on NumPy's arrays, and must not branch.

    Args:
        quality: Of the person's face.
        scores: The float64 logit of each of their crops or segments.
        others: The lowest score of anyone else in the picture.
        threshold: The model's.
    """
    absent, dark = quality.height <= 0, quality.exposure < LEAST_EXPOSURE
    accepted = scores.mean() >= threshold
    mixed = (scores.min() < threshold - CLEARLY) & (accepted | (scores.max() > threshold + CLEARLY))
    doubts = {
        TOO_DARK: dark,
        f"the face is under {LEAST_HEIGHT} px high: move closer": quality.height < LEAST_HEIGHT,
        "the face is blurred: hold still, and clean or focus the lens": (
            quality.sharpness < LEAST_SHARPNESS
        ),
        "the picture is compressed too heavily: send it at a higher quality": (
            quality.blockiness > MOST_BLOCKINESS
        ),
        "the picture is too noisy: add light": quality.noise > MOST_NOISE,
        "the frames disagree: record one person, in one take": mixed,
        "another face looks like an attack: show one face only": accepted & ~(others >= threshold),
    }
    return [
        (absent & dark, NO_FACE, f"no face was found; {TOO_DARK}"),
        (absent, NO_FACE, "no face was found"),
        *((holds, UNSURE, reason) for reason, holds in doubts.items()),
        (accepted, LIVE, ""),
        (~accepted, ATTACK, ""),
    ]


def judge(
    quality: Quality, scores: Iterable[float], others: Iterable[float], threshold: float
) -> tuple[str, str]:
    """The decision and its reason. `others` has the score of each further person."""
    own, lowest = np.fromiter(scores, np.float64), np.min([*others, math.inf])
    return next(rule[1:] for rule in rules(quality, own, lowest, threshold) if rule[0])


def typical_quality(faces: Sequence[Item]) -> Quality:
    return Quality(*np.median([face["quality"] for face in faces], axis=0))


def doubt(
    faces: Sequence[Item], scores: np.ndarray, others: Iterable[float], threshold: float
) -> str:
    """Why a video with these face crops is `unsure`; empty if it is not."""
    return judge(typical_quality(faces), scores, others, threshold)[1]
