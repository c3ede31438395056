"""How well one crude measure, which says nothing about liveness, separates the classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightning_fas.audit.profiles import Profile
from lightning_fas.evaluation.metrics import Scores

STRONG_AUC = 0.8
MIN_DEVIATIONS = 2.6
"""From chance, so that a handful of videos is flagged by luck once in a hundred times."""


class Measure(NamedTuple):
    unit: str
    more: str
    less: str


MEASURES = {
    "brightness": Measure("of 255", "are brighter", "are darker"),
    "face_brightness": Measure("of 255", "have brighter faces", "have darker faces"),
    "face_size": Measure("pixels", "have larger faces", "have smaller faces"),
    "resolution": Measure("megapixels", "have more pixels", "have fewer pixels"),
    "duration": Measure("frames", "are longer", "are shorter"),
    "file_size": Measure("kB", "are larger files", "are smaller files"),
}


@dataclass(frozen=True)
class Separation:
    auc: float
    """Whichever way round is better, so from 0.5 to 1."""
    attacks_higher: bool
    live_median: float
    attack_median: float
    strong: bool


def separations(profiles: Sequence[Profile]) -> dict[str, Separation]:
    """By measure, for those that both classes have."""
    is_live = np.array([profile.record.is_live for profile in profiles], bool)
    scores = {
        name: Scores(np.array([profile.measures[name] for profile in profiles], float), is_live)
        for name in MEASURES
    }
    return {name: _separation(s.scored_only) for name, s in scores.items() if s.has_both_classes}


def _separation(scores: Scores) -> Separation:
    auc = max(scores.auc, 1 - scores.auc)
    live, attacks = len(scores.live), len(scores.attacks)
    deviation = math.sqrt((live + attacks + 1) / (12 * live * attacks))  # Mann and Whitney's.
    strong = auc >= max(STRONG_AUC, 0.5 + MIN_DEVIATIONS * deviation)
    medians = float(np.median(scores.live)), float(np.median(scores.attacks))
    return Separation(auc, scores.auc < 0.5, *medians, strong)
