"""Error rates as bob.measure and ISO/IEC 30107-3 define them.

A score is accepted as live when it is at or above the threshold, and a video without a score is
never accepted. Rates count every video, and a rate over no videos is NaN. Thresholds come from
scored videos alone: the others are rejected at any threshold, so they must not loosen it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

UNTYPED = "attack"
"""The type of an attack that has none."""


@dataclass(frozen=True)
class Scores:
    """One score for each video. NaN marks a video without one."""

    values: np.ndarray
    is_live: np.ndarray
    attack_types: np.ndarray | None = None

    @cached_property
    def scored(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @cached_property
    def scored_only(self) -> "Scores":
        types = None if self.attack_types is None else self.attack_types[self.scored]
        return Scores(self.values[self.scored], self.is_live[self.scored], types)

    @cached_property
    def live(self) -> np.ndarray:
        """The scores that live videos got, sorted."""
        return np.sort(self.values[self.scored & self.is_live])

    @cached_property
    def attacks(self) -> np.ndarray:
        return np.sort(self.values[self.scored & ~self.is_live])

    @cached_property
    def attack_masks(self) -> dict[str, np.ndarray]:
        """The attacks of each type, scored or not."""
        attack = ~self.is_live
        given = np.full(len(attack), "") if self.attack_types is None else self.attack_types
        types = np.where(given == "", UNTYPED, given)
        return {str(name): attack & (types == name) for name in np.unique(types[attack])}

    @cached_property
    def by_type(self) -> dict[str, "Scores"]:
        masks = self.attack_masks.items()
        return {name: Scores(self.values[mask], self.is_live[mask]) for name, mask in masks}

    @property
    def has_both_classes(self) -> bool:
        """Whether both classes have a score, as a threshold needs."""
        return len(self.live) > 0 and len(self.attacks) > 0

    @cached_property
    def candidates(self) -> np.ndarray:
        """Thresholds that give every possible outcome, from accepting all scores to none."""
        distinct = np.unique(self.values[self.scored])
        midpoints = distinct[:-1] / 2 + distinct[1:] / 2
        # Between neighbouring floats the midpoint rounds down, onto the score that it must reject.
        between = np.where(midpoints > distinct[:-1], midpoints, distinct[1:])
        return np.concatenate([distinct[:1], between, np.nextafter(distinct[-1:], math.inf)])

    def far(self, threshold: Any) -> Any:
        """The share of all attacks accepted."""
        return _share(_accepted(self.attacks, threshold), (~self.is_live).sum())

    def frr(self, threshold: Any) -> Any:
        """The share of live videos not accepted, which is also the BPCER."""
        total = self.is_live.sum()
        return _share(total - _accepted(self.live, threshold), total)

    def hter(self, threshold: float) -> float:
        return float(self.far(threshold) + self.frr(threshold)) / 2

    def apcer_by_type(self, threshold: Any) -> dict[str, Any]:
        return {name: attacks.far(threshold) for name, attacks in self.by_type.items()}

    def apcer(self, threshold: Any) -> Any:
        """The acceptance rate of the worst attack type."""
        return np.max(list(self.apcer_by_type(threshold).values()) or [math.nan], axis=0)

    @cached_property
    def eer_threshold(self) -> float:
        """The candidate with the least |FAR − FRR|; on a tie, the highest."""
        if not self.has_both_classes:
            return math.nan
        candidates = self.candidates[:-1]  # As in bob, rejecting everything is no choice.
        accepted, rejected = _accepted(self.attacks, candidates), self.live.searchsorted(candidates)
        gap = np.abs(accepted * len(self.live) - rejected * len(self.attacks))  # Exact in integers.
        return float(candidates[gap == gap.min()][-1])

    def too_few_attacks(self, rate: float) -> dict[str, int]:
        """The types with under 1/`rate` scores, or videos if none was scored, and their sizes."""
        sizes = {name: len(each.attacks) or len(each.values) for name, each in self.by_type.items()}
        return {name: size for name, size in sizes.items() if 1 / size > rate}

    def apcer_threshold(self, limit: float) -> float:
        """The lowest threshold whose APCER is within `limit`; NaN if too few attacks show it."""
        if not self.has_both_classes or self.too_few_attacks(limit):
            return math.nan
        return float(self.candidates[self.scored_only.apcer(self.candidates) <= limit][0])

    def tpr_at_fpr(self, limit: float) -> float:
        """The share of live videos accepted where at most `limit` of all attacks are."""
        pooled = Scores(self.values, self.is_live)  # With a single type, APCER is FPR.
        return float(1 - self.frr(pooled.apcer_threshold(limit)))

    @property
    def eer(self) -> float:
        return self.hter(self.eer_threshold)

    @property
    def auc(self) -> float:
        """Exact, with ties counting half. A video without a score wins no pair."""
        beaten = np.searchsorted(self.attacks, self.live, "left").sum()
        beaten_or_tied = np.searchsorted(self.attacks, self.live, "right").sum()
        lives, attacks = self.is_live.sum(), (~self.is_live).sum()
        wins = (beaten + beaten_or_tied) / 2 + len(self.live) * (attacks - len(self.attacks))
        return float(_share(wins, lives * attacks))


def _accepted(ordered: np.ndarray, threshold: Any) -> Any:
    """How many scores pass. A threshold that could not be set is NaN, and so is its count."""
    count = len(ordered) - np.searchsorted(ordered, threshold)
    return np.where(np.isnan(threshold), math.nan, count)


def _share(count: Any, total: Any) -> Any:
    return count / total if total else count * math.nan


def balanced_cross_entropy(scores: Scores) -> float:
    """The mean of the two classes' cross-entropies over scored videos, with scores as logits."""
    errors = [margins for margins in (-scores.live, scores.attacks) if len(margins)]
    return float(np.mean([np.logaddexp(0, margins).mean() for margins in errors] or math.nan))


def rates(scores: Scores, threshold: float) -> dict[str, float]:
    apcer, bpcer = float(scores.apcer(threshold)), float(scores.frr(threshold))
    return {
        "hter": scores.hter(threshold),
        "apcer": apcer,
        "bpcer": bpcer,
        "acer": (apcer + bpcer) / 2,
        "auc": scores.auc,
        "apnrr": float(1 - scores.far(-math.inf)),
        "bpnrr": float(scores.frr(-math.inf)),
    }


def counts(scores: Scores) -> dict[str, int]:
    return {
        "scored_live": len(scores.live),
        "scored_attack": len(scores.attacks),
        "unscored_live": int((~scores.scored & scores.is_live).sum()),
        "unscored_attack": int((~scores.scored & ~scores.is_live).sum()),
    }


def summarise(dev: Scores, test: Scores, threshold: float) -> dict[str, Any]:
    """Every figure that we report. Only `target_eer` and the TPR use a threshold from `test`."""
    scored_only = _figures(dev.scored_only, test.scored_only, threshold)
    figures = _figures(dev, test, threshold)
    return {"threshold": threshold, **figures, **counts(test), "scored_only": scored_only}


def _figures(dev: Scores, test: Scores, threshold: float) -> dict[str, Any]:
    return {
        **rates(test, threshold),
        "target_eer": test.eer,
        "dev_eer": dev.eer,
        **{
            f"bpcer_at_apcer_{percent}": float(test.frr(dev.apcer_threshold(percent / 100)))
            for percent in (10, 5, 1)
        },
        "target_tpr_at_fpr_1": test.tpr_at_fpr(0.01),
        "apcer_by_type": {name: float(r) for name, r in test.apcer_by_type(threshold).items()},
        "apnrr_by_type": {name: float(1 - r) for name, r in test.apcer_by_type(-math.inf).items()},
        "videos_by_type": {name: len(attacks.values) for name, attacks in test.by_type.items()},
    }
