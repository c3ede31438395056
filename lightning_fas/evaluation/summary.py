"""One set of figures, for people and for programs."""

import json
import logging
import math
from collections.abc import Mapping
from typing import Any

from lightning_fas.evaluation.conventions import CAUTION, CONVENTIONS
from lightning_fas.evaluation.metrics import Scores

log = logging.getLogger(__name__)

FEWEST_DEV = 10
"""With fewer scores in a class, a single video moves its error rate by over ten points."""
SIMULATED_NOTICE = "Simulated data: these figures show that the pipeline works, and nothing more."
RATES = {
    "hter": "HTER, at the model's threshold",
    "target_eer": "EER, at the target's own threshold",
    "apcer": "APCER, worst attack type",
    "bpcer": "BPCER",
    "acer": "ACER",
    "auc": "AUC",
    "apnrr": "APNRR, attacks without a score",
    "bpnrr": "BPNRR, live faces without a score",
    "bpcer_at_apcer_10": "BPCER at dev APCER 10%",
    "bpcer_at_apcer_5": "BPCER at dev APCER 5%",
    "bpcer_at_apcer_1": "BPCER at dev APCER 1%",
    "target_tpr_at_fpr_1": "TPR at the target's FPR 1%",
    "dev_eer": "EER on dev",
}


def warn_of_doubts(dev: Scores, test: Scores) -> None:
    """Log a warning if dev is too small for a threshold, or if the labels seem to be swapped."""
    if min(len(dev.live), len(dev.attacks)) < FEWEST_DEV:
        log.warning(
            f"The dev set is too small for a reliable threshold: it has {len(dev.live)} live and "
            f"{len(dev.attacks)} attack scores. Give it at least {FEWEST_DEV} of each, or set the "
            "model's threshold on more data with calibrate --data.target."
        )
    for name, scores in (("dev", dev), ("test", test)):
        if scores.scored_only.auc < 0.5:  # Missing scores lower the AUC too, and are no such sign.
            log.warning(
                f"AUC is under 0.5 on the {name} set: the labels may be swapped in the sources or "
                "the target. Check them, and that a higher score means live."
            )


def is_missing(rate: float | None) -> bool:
    return rate is None or math.isnan(rate)


def percent(rate: Any) -> str:
    return "–" if is_missing(rate) else f"{100 * rate:.2f}"


def interval(low: float, high: float) -> str:
    return f"[{100 * low:.1f}, {100 * high:.1f}]"


def to_json(figures: Mapping[str, Any]) -> str:
    """Strict JSON: a rate that cannot be computed is null."""
    plain = json.loads(json.dumps(figures), parse_constant=lambda _: None)
    return json.dumps(plain, indent=2) + "\n"


def describe(figures: Mapping[str, Any]) -> str:
    """The figures as aligned lines, in percent."""
    bounds = figures.get("intervals", {})
    remarks = {key: f"95% interval {interval(*bound)}" for key, bound in bounds.items()}
    rates = [(title, figures.get(key), remarks.get(key, "")) for key, title in RATES.items()]
    for name, videos in figures.get("videos_by_type", {}).items():
        rate, unscored = figures["apcer_by_type"][name], figures["apnrr_by_type"][name]
        remark = f"{rate * videos:.0f} of {videos}; {unscored * videos:.0f} without a score"
        rates.append((f"Attacks accepted: {name}", rate, remark))
    lines = [SIMULATED_NOTICE] if figures.get("simulated") else []
    lines.append(f"{'Threshold':<36}{figures['threshold']:8.4f}")
    for title, rate, remark in rates:
        if not is_missing(rate):
            lines.append(f"{title:<36}{percent(rate):>8} %   {remark}".rstrip())
    for state in ("scored", "unscored"):
        counts = f"{figures[f'{state}_live']} live, {figures[f'{state}_attack']} attack"
        lines.append(f"{state.capitalize():<36}{counts}")
    return "\n".join(lines)


def describe_observed(observed: Mapping[str, Any]) -> list[str]:
    lines = []
    for key, title in convention_titles(observed).items():
        eer, auc = (percent(observed[key][name]) for name in ("eer", "auc"))
        lines.append(f"{title}: EER {eer}%, AUC {auc}%.")
    return [*lines, CAUTION]


def convention_titles(observed: Mapping[str, Any]) -> dict[str, str]:
    count, total = observed["last_ten"]["validations"], len(observed["history"])
    details = (f"step {observed['best_epoch']['step']}", f"{count} of {total} validations")
    titles = zip(CONVENTIONS.items(), details, strict=True)
    return {key: f"{title} ({detail})" for (key, title), detail in titles}


def describe_new_camera(estimate: Mapping[str, Any]) -> str:
    each = [
        errors["attacks_accepted"] / errors["attacks"] + errors["live_rejected"] / errors["live"]
        for errors in estimate["sources"].values()
        if errors["attacks"] and errors["live"]
    ]
    worst = f" The worst source had {max(each) / 2:.1%}." if each else ""
    return (
        f"On a new camera, expect an HTER of about {estimate['hter']:.1%}: with each of "
        f"{len(estimate['sources'])} sources left out in turn, {estimate['far']:.1%} of attacks "
        f"were accepted and {estimate['frr']:.1%} of live faces rejected.{worst}"
    )
