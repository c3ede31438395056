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
from lightning_fas.evaluation.metrics import Scores, counts, rates
from lightning_fas.evaluation.summary import RATES, is_missing, percent

CONFIDENCE = 0.95
REPORTED = ("apcer", "bpcer", "apnrr", "bpnrr")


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
    accepted, figures = scores.values >= threshold, rates(scores, threshold)  # NaN is not accepted.
    if not len(scores.attacks):  # Unscored attacks say nothing about the threshold.
        figures["apcer"] = math.nan
    return {
        "metric": target.metric,
        "target": target.rate,
        "threshold": threshold,
        **{key: None if is_missing(figures[key]) else figures[key] for key in REPORTED},
        "accepted": {name: _tally(accepted[mask]) for name, mask in scores.attack_masks.items()},
        "rejected": {LIVE: _tally(~accepted[scores.is_live])},
        **counts(scores),
    }


def _require_support(scores: Scores, target: Target) -> None:
    """With fewer than 1/rate videos one error is already too many, so the rate cannot be seen."""
    by_type, lives = target.metric == "apcer", int(scores.is_live.sum())
    if not len(scores.live):
        raise InputError("Calibration needs live videos that could be scored.")
    if by_type and not len(scores.attacks):
        raise InputError(
            "--apcer needs attack videos that could be scored. With live videos alone, use --bpcer."
        )
    if not by_type and (least := scores.frr(-math.inf)) > target.rate:
        raise InputError(
            f"No threshold gives {target}: {lives - len(scores.live)} of {lives} live videos have "
            f"no score, and are never accepted. Ask for {math.ceil(1000 * least) / 10:g}% or more, "
            "or give videos in which the face can be found."
        )
    few_live = {LIVE: lives} if 1 / lives > target.rate else {}
    if short := scores.too_few_attacks(target.rate) if by_type else few_live:
        smallest = min(short.values())
        higher = f"Ask for {math.ceil(1000 / smallest) / 10:g}% or more, or give" * (smallest > 1)
        raise InputError(
            f"{target} needs at least {np.ceil(1 / target.rate):.0f} "
            f"{'scored videos of each attack type' if by_type else 'live videos'}, and there are "
            f"{', '.join(f'{size} {name}' for name, size in short.items())}. "
            f"{higher or 'Give'} more videos with --data.target."
        )


def _threshold(scores: Scores, target: Target) -> float:
    """The threshold that meets the target with the fewest errors of the other kind.

    Among equals, it is the one with the fewest errors of the target's own kind. The scored attacks
    must meet an APCER target by themselves, so that unscored ones cannot loosen the threshold.
    Without scored attacks, it is the strictest that meets a BPCER target.
    """
    candidates = scores.candidates
    if not len(scores.attacks):
        return float(candidates[scores.frr(candidates) <= target.rate][-1])
    far, frr = scores.far(candidates), scores.frr(candidates)
    if target.metric == "apcer":
        keys = (far, frr, scores.scored_only.apcer(candidates) > target.rate)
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
        if record[metric] is None:
            lines.append(
                f"{metric.upper()} was not measured, as no attack was scored. This threshold may "
                "accept many: test it on some."
            )
            continue
        role = f"target {percent(record['target'])} %" if metric == record["metric"] else "the cost"
        lines.append(f"{metric.upper():<36}{percent(record[metric]):>8} %   {role}")
        for name, tally in record[verb].items():
            share = f"{tally['errors']} of {tally['videos']}"
            bound = f"{CONFIDENCE:.0%} upper bound {percent(tally['upper_bound'])} %"
            lines.append(f"{f'  {name} {verb}':<36}{share:>10}   {bound}")
    unscored = (key for key in ("apnrr", "bpnrr") if record[key] is not None)
    lines += [f"{RATES[key]:<36}{percent(record[key]):>8} %" for key in unscored]
    if record["apcer"] == 0 and record["bpcer"] == record["bpnrr"]:
        lines.append("The scores are separable, so any target gives the middle of their gap.")
    return "\n".join(lines)
