"""The few lines that `fit`, `test` and `validate` end with."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from data_modules.catalog.records import DEV
from lightning_fas.evaluation.conventions import OBSERVED
from lightning_fas.evaluation.intervals import MIN_SUBJECTS, error_intervals, subjects_of
from lightning_fas.evaluation.summary import (
    SIMULATED_NOTICE,
    describe_new_camera,
    describe_observed,
)
from lightning_fas.runs.saved import SavedRun

COMMAND = "python -m lightning_fas"
POOR_EER = 0.2
"""Above this, no threshold makes the model usable."""
POOR_THRESHOLD = 0.05
"""How much lower the error must be at another threshold for us to advise calibrating."""


def describe_outcome(run: SavedRun, model: Path) -> str:
    """The errors, what they mean, and what to do next with the `model` file."""
    result = run.result
    lines = [
        *[SIMULATED_NOTICE] * result["simulated"],
        *_errors(run),
        *_undecided(run),
        _meaning(run),
        *([describe_new_camera(result["new_camera"])] if result.get("new_camera") else []),
        *(describe_observed(result[OBSERVED]) if result.get(OBSERVED) else []),
        _next_step(run, f"--ckpt_path {shlex.quote(str(model))}"),
    ]
    return "\n".join(lines)


def _errors(run: SavedRun) -> Iterator[str]:
    scores, threshold = run.scored.scores, run.threshold
    bounds = error_intervals(run.scored, threshold)
    where = "the dev set" if run.split == DEV else run.result["target"]
    yield f"Errors on {where}, at the model's threshold of {threshold:.3f}:"
    wrong = (scores.values >= threshold) != scores.is_live
    classes = {
        "far": ("Attacks accepted", ~scores.is_live),
        "bpcer": (f"Live {run.noun}s rejected", scores.is_live),
    }
    for key, (title, members) in classes.items():
        if members.any():
            count = f"{wrong[members].sum()} of {members.sum()}"
            yield f"  {title}: {count} ({wrong[members].mean():.1%}, {_between(*bounds[key])})"
    if "hter" in bounds:
        hter = f"{scores.hter(threshold):.1%} ({_between(*bounds['hter'])})"
        yield f"  HTER, the mean of these two rates: {hter}"
    by_type = {name: wrong[members] for name, members in scores.attack_masks.items()}
    if len(by_type) > 1 and wrong[~scores.is_live].any():
        name, worst = max(by_type.items(), key=lambda pair: pair[1].mean())
        yield f"  Worst attack type, {name}: {worst.sum()} of {len(worst)} ({worst.mean():.1%})"
    if subjects_of(run.scored) is None:
        yield (
            f"These intervals take each {run.noun} for another person, so they may be too narrow. "
            f"Better ones need both classes, and {MIN_SUBJECTS} subjects named in a manifest."
        )


def _between(low: float, high: float) -> str:
    return f"95% interval {low:.1%} to {high:.1%}"


def _undecided(run: SavedRun) -> Iterator[str]:
    scores, result = run.scored.scores, run.result
    if (unscored := ~scores.scored).any():
        live, attack = ((unscored & (scores.is_live == each)).sum() for each in (True, False))
        yield f"Unreadable or without a face, and so not accepted: {live} live, {attack} attack."
    if result.get("unsure_live") or result.get("unsure_attack"):
        counts = f"{result['unsure_live']} live, {result['unsure_attack']} attack"
        yield f"Counted by their scores, though predict would answer unsure: {counts}."


def _meaning(run: SavedRun) -> str:
    if run.split == DEV:
        return f"Dev {run.noun}s helped to make the model, so expect more errors on new ones."
    if run.result["target"] in run.result["sources"]:
        return "The model was trained on another part of this dataset. A new camera will be harder."
    return f"The model never saw these {run.noun}s, so expect such errors on others like them."


def _next_step(run: SavedRun, model: str) -> str:
    if run.split == DEV:
        return f"Next, test it on other people: {COMMAND} test {model} --data.target FOLDER"
    scores = run.scored.scores.scored_only
    if scores.eer > POOR_EER:
        return (
            f"No threshold helps much: where the two rates meet, they are {scores.eer:.1%}. Next, "
            "add other people's recordings from this camera to --data.sources, and fit again."
        )
    if scores.hter(run.threshold) - scores.eer > POOR_THRESHOLD:
        return (
            f"Another threshold would give {scores.eer:.1%} on the scored {run.noun}s. Next, set "
            f"one on other recordings from this camera:\n  {COMMAND} calibrate {model} "
            "--data.target FOLDER --bpcer 5% --out calibrated.ckpt"
        )
    return f"Next, decide on new files: {COMMAND} predict {model} FILE"
