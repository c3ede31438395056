"""Leaving each source out in turn, for a threshold and an error rate on a new camera."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from data_modules.catalog.records import TRAIN
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.modules.gathering import VideoScores
from lightning_fas.modules.leaks import Seen

TRUSTED_AT = 5
"""With this many sources, their scores count as much as the heads' own boundary at zero."""


def independent_sources(data: AntiSpoofingData, same_people: Sequence[Sequence[str]]) -> np.ndarray:
    """(S, S) bool: row i marks the sources to train on while source i is left out.

    Sources are left out together if they share files or subjects, or if `same_people` says so. A
    row is empty if the sources that remain lack a class.
    """
    names, train = [source.name for source in data.sources], data.usable(TRAIN)
    seen = [Seen.of(source, train) for source in data.sources]
    linked = np.array([[a.overlaps(b) for b in seen] for a in seen])
    for group in (group for group in same_people if set(group) & set(names)):
        if unknown := sorted(set(group) - set(names)):
            raise InputError(
                f"model.same_people puts {unknown[0]} with a source, but it is not one of {names}. "
                "Correct the name. If it is the target, leave its whole group out of the sources."
            )
        for a, b in combinations(group, 2):
            linked[names.index(a), names.index(b)] = True
    groups = connected_components(linked, directed=False)[1]
    others = groups[:, None] != groups
    held = {(video.record.dataset, video.record.is_live) for video in train}
    classes = np.array([[(name, live) in held for live in (False, True)] for name in names])
    return others & (others @ classes).all(axis=1, keepdims=True)


def scores_by_source(dev: VideoScores, names: Iterable[str]) -> dict[str, Scores]:
    """For those of the named sources that have dev videos."""
    whole, sources = dev.parts[""], np.array([video.record.dataset for video in dev.videos])
    masks = {name: sources == name for name in names if name in sources}
    return {name: Scores(whole.values[mask], whole.is_live[mask]) for name, mask in masks.items()}


def new_camera_threshold(by_source: Sequence[Scores]) -> float:
    """As many standard deviations from either class's held-out scores, drawn towards zero.

    Unlike the equal error rate, this does not hang on the few videos nearest to it.
    """
    classes = [s.live for s in by_source], [s.attacks for s in by_source]
    if not all(sum(map(len, scores)) > 1 for scores in classes):
        return 0.0
    (live, live_spread), (attacks, attack_spread) = map(_mean_and_spread, classes)
    middle = (live * attack_spread + attacks * live_spread) / (live_spread + attack_spread)
    return middle * len(by_source) / (len(by_source) + TRUSTED_AT)


def _mean_and_spread(by_source: Sequence[np.ndarray]) -> tuple[float, float]:
    """Each source weighs the same."""
    mean = fmean(scores.mean() for scores in by_source if len(scores))
    variance = fmean(np.square(scores - mean).mean() for scores in by_source if len(scores))
    return mean, max(variance**0.5, 1e-6)


def new_camera_estimate(
    by_source: Mapping[str, Scores], others: Mapping[str, Sequence[str]]
) -> dict[str, Any]:
    """Each source's errors when it was left out, and their means. Empty without both classes.

    A source is judged at the threshold that its independent `others` give, and not its own scores.
    """
    errors = {}
    for name, scores in by_source.items():
        threshold = new_camera_threshold([by_source[n] for n in others[name] if n in by_source])
        errors[name] = {
            "attacks_accepted": int((scores.attacks >= threshold).sum()),
            "attacks": int((~scores.is_live).sum()),
            "live_rejected": int(scores.is_live.sum() - (scores.live >= threshold).sum()),
            "live": int(scores.is_live.sum()),
        }
    far = [e["attacks_accepted"] / e["attacks"] for e in errors.values() if e["attacks"]]
    frr = [e["live_rejected"] / e["live"] for e in errors.values() if e["live"]]
    if not far or not frr:
        return {}
    rates = {"hter": (fmean(far) + fmean(frr)) / 2, "far": fmean(far), "frr": fmean(frr)}
    return rates | {"sources": errors}
