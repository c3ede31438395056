"""The threshold for a target APCER or BPCER, and the counts that stand behind it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from scipy.stats import beta

from data_modules.catalog.records import LIVE
from data_modules.errors import InputError
from lightning_fas.evaluation.metrics import Scores, counts
from lightning_fas.evaluation.summary import percent

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Target:
    """The most that `metric` may be, as a fraction. APCER is that of the worst attack type."""

    metric: Literal["apcer", "bpcer"]
    rate: float

    def __post_init__(self) -> None:
        if not 0 < self.rate < 1:
            hint = f" For {self.rate:g} percent, write {self.rate:g}%." * (1 <= self.rate < 100)
            raise InputError(f"--{self.metric} must be a fraction above 0 and below 1.{hint}")

    @classmethod
    def parse(cls, metric: Literal["apcer", "bpcer"], text: str) -> "Target":
        """From `0.01` or `1%`."""
        try:
            rate = float(Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
        except (ValueError, ArithmeticError):
            raise InputError(f"--{metric} takes a rate such as 0.01 or 1%, not '{text}'.") from None
        return cls(metric, rate)

    def __str__(self) -> str:
        return f"{self.metric.upper()} {100 * self.rate:g}%"


def calibrate(scores: Scores, target: Target) -> dict[str, Any]:
    """The threshold, its rates on `scores`, and the counts behind them, as plain values."""
    _require_support(scores, target)
    threshold = _threshold(scores, target)
    attacks = scores.attacks_by_type.items()
    return {
        "metric": target.metric,
        "target": target.rate,
        "threshold": threshold,
        "apcer": float(scores.apcer(threshold)),
        "bpcer": float(scores.frr(threshold)),
        "accepted": {name: _tally(values >= threshold) for name, values in attacks},
        "rejected": {LIVE: _tally(scores.live < threshold)},
        **counts(scores),
    }


def _require_support(scores: Scores, target: Target) -> None:
    """With fewer than 1/rate videos one error is already too many, so the rate cannot be seen."""
    if not scores.has_both_classes:
        raise InputError("Calibration needs both live and attack videos that could be scored.")
    by_type = target.metric == "apcer"
    groups = scores.attacks_by_type if by_type else {LIVE: scores.live}
    if short := [f"{len(v)} {name}" for name, v in groups.items() if 1 / len(v) > target.rate]:
        smallest = min(map(len, groups.values()))
        higher = f"Ask for {math.ceil(1000 / smallest) / 10:g}% or more, or give" * (smallest > 1)
        raise InputError(
            f"{target} needs at least {np.ceil(1 / target.rate):.0f} scored "
            f"{'videos of each attack type' if by_type else 'live videos'}, and there are "
            f"{', '.join(short)}. {higher or 'Give'} more videos with --data.target."
        )


def _threshold(scores: Scores, target: Target) -> float:
    """Of those that meet the target: the fewest errors of the other kind, then of its own.

    Errors that the target allows but that buy nothing are thus not made. Candidates lie midway
    between scores, so separable scores give the middle of their gap.
    """
    candidates = np.append(scores.candidates, scores.apcer_threshold(0))
    far, frr = scores.far(candidates), scores.frr(candidates)
    if target.metric == "apcer":
        keys = (far, frr, scores.apcer(candidates) > target.rate)
    else:
        keys = (frr, far, frr > target.rate)
    return float(candidates[np.lexsort(keys)[0]])  # The last key counts most.


def _tally(wrong: np.ndarray) -> dict[str, Any]:
    """With the one-sided Clopper–Pearson bound, which takes the videos to be independent."""
    errors, videos = int(wrong.sum()), len(wrong)
    bound = beta.ppf(CONFIDENCE, errors + 1, videos - errors) if errors < videos else 1
    return {"errors": errors, "videos": videos, "upper_bound": float(bound)}


def describe_calibration(record: Mapping[str, Any]) -> str:
    """A record of `calibrate` as aligned lines, in percent."""
    lines = [f"{'Threshold':<36}{record['threshold']:8.4f}"]
    for metric, verb in (("apcer", "accepted"), ("bpcer", "rejected")):
        role = f"target {percent(record['target'])} %" if metric == record["metric"] else "the cost"
        lines.append(f"{metric.upper():<36}{percent(record[metric]):>8} %   {role}")
        for name, tally in record[verb].items():
            share = f"{tally['errors']} of {tally['videos']}"
            bound = f"{CONFIDENCE:.0%} upper bound {percent(tally['upper_bound'])} %"
            lines.append(f"{f'  {name} {verb}':<36}{share:>10}   {bound}")
    unscored = f"{record['unscored_live']} live, {record['unscored_attack']} attack"
    lines.append(f"{'Unscored':<36}{unscored}")
    if record["apcer"] == record["bpcer"] == 0:
        lines.append("The scores are separable, so any target gives the middle of their gap.")
    return "\n".join(lines)
