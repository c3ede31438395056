"""95% intervals by bootstrap over subjects, with the threshold held fixed.

One subject's videos are alike, so subjects are resampled, not videos. With tens of subjects the
percentiles of the resamples are too narrow, and collapse when no error was seen. So the resamples
give only the variance, and the interval is Wilson's at the sample size that it implies,
which is at most the number of videos.
"""

from collections.abc import Sequence

import numpy as np

from lightning_fas.evaluation.metrics import Scores
from lightning_fas.evaluation.score_files import ScoreFile

MIN_SUBJECTS = 10
RESAMPLES = 1000
NORMAL_95 = 1.96
METRICS = ("hter", "apcer", "bpcer", "acer", "auc", "target_eer")

# Both bound the work on huge files, and change only the variance, slightly.
MAX_CLUSTERS = 2000
MAX_BINS = 512

Scored = tuple[ScoreFile, float]
"""A run's test scores and its threshold."""
Interval = tuple[float, float]


def subjects_of(file: ScoreFile) -> np.ndarray | None:
    """Each row's subject as a number; None if some are not named or there are too few."""
    names = file.column("claimed_id")
    keys = np.char.add(np.char.add(file.column("dataset"), "\n"), names)
    numbers = np.unique(keys, return_inverse=True)[1]
    enough = len(np.unique(numbers)) >= MIN_SUBJECTS
    return numbers if enough and (names != "").all() and file.scores.has_both_classes else None


def intervals(runs: Sequence[Scored], metrics: Sequence[str] = METRICS) -> dict[str, Interval]:
    """Each metric's interval for the mean of `runs`, which scored the same videos."""
    if (subjects := subjects_of(runs[0][0])) is None:
        return {}
    count, resamples = subjects.max() + 1, _mean_resamples(runs, subjects)
    bounds = {}
    for metric in metrics:
        rate, variance = resamples[metric][0], np.nanvar(resamples[metric][1:])
        size = rate * (1 - rate) / variance if variance > 1e-12 else count
        bounds[metric] = _wilson(rate, min(size, len(subjects)), _critical_value(count))
    return bounds


def error_intervals(file: ScoreFile, threshold: float) -> dict[str, Interval]:
    """Those of `far`, `bpcer` and `hter`. Without subjects, the videos count as independent."""
    if bounds := intervals([(file, threshold)], ("far", "bpcer", "hter")):
        return bounds
    scores, live = file.scores, file.scores.is_live
    errors = {"far": (scores.far(threshold), ~live), "bpcer": (scores.frr(threshold), live)}
    for key, (rate, members) in errors.items():
        bounds |= {key: _wilson(rate, members.sum(), NORMAL_95)} if members.any() else {}
    if len(bounds) == 2:  # Newcombe's rule: the distances to the two bounds add in squares.
        below, above = np.hypot(*(np.array(bounds[key]) - errors[key][0] for key in errors)) / 2
        bounds["hter"] = (max(0, scores.hter(threshold) - below), scores.hter(threshold) + above)
    return bounds


def _wilson(rate: float, size: float, critical: float) -> Interval:
    shift = critical**2 / size
    half = np.sqrt(shift * (rate * (1 - rate) + shift / 4))
    low, high = np.clip((rate + shift / 2 + np.array([-half, half])) / (1 + shift), 0, 1)
    return float(low), float(high)


def difference_intervals(first: Sequence[Scored], second: Sequence[Scored]) -> dict[str, Interval]:
    """Intervals for `first` − `second`, with both resampled over the same subjects."""
    if (subjects := subjects_of(first[0][0])) is None:
        return {}
    a, b = (_mean_resamples(runs, subjects) for runs in (first, second))
    bounds = {}
    for metric in METRICS:
        values = a[metric] - b[metric]
        half = _critical_value(subjects.max() + 1) * np.nanstd(values[1:])
        bounds[metric] = (float(values[0] - half), float(values[0] + half))
    return bounds


def _critical_value(subjects: int) -> float:
    """Student's t, widened for the bootstrap's known understatement of the variance."""
    from scipy.special import stdtrit  # Slow to import, and not needed under ten subjects.

    return float(stdtrit(subjects - 1, 0.975) * np.sqrt(subjects / (subjects - 1)))


def _mean_resamples(runs: Sequence[Scored], subjects: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric on the sample itself, and then on each resample."""
    clusters = subjects % MAX_CLUSTERS
    count = clusters.max() + 1
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), drawn])
    with np.errstate(invalid="ignore"):  # A resample may lack a class.
        each = [_resample(file.scores, limit, clusters, weights) for file, limit in runs]
    return {metric: np.mean([run[metric] for run in each], axis=0) for metric in each[0]}


def _resample(
    scores: Scores, threshold: float, clusters: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    def shares(members: np.ndarray, bins: np.ndarray, width: int) -> np.ndarray:
        cells = clusters[members] * width + bins[members]
        by_cluster = np.bincount(cells, minlength=weights.shape[1] * width).reshape(-1, width)
        counts = weights @ by_cluster
        return counts / counts.sum(axis=1, keepdims=True)

    live, accepted = scores.is_live, (scores.values >= threshold).astype(int)
    far, frr = shares(~live, accepted, 2)[:, 1], shares(live, accepted, 2)[:, 0]
    by_type = [shares(members, accepted, 2)[:, 1] for members in scores.attack_masks.values()]
    apcer = np.fmax.reduce(by_type)
    ranked = np.sort(scores.values[scores.scored])
    edges = np.unique(ranked[:: -(-len(ranked) // MAX_BINS)])
    bins = np.where(scores.scored, np.searchsorted(edges, scores.values, "right"), 0)
    lives, attacks = (shares(members, bins, len(edges) + 1) for members in (live, ~live))
    lives, attacks = lives[:, 1:], attacks[:, 1:]  # Bin 0 holds the videos without a score.
    live_passed, passed = (np.cumsum(each[:, ::-1], axis=1)[:, ::-1] for each in (lives, attacks))
    gap = live_passed / live_passed[:, :1] + passed / passed[:, :1] - 1  # Among scored videos.
    crossing = np.nan_to_num(np.abs(gap)).argmin(axis=1, keepdims=True)
    auc = (lives * (1 - passed + attacks / 2)).sum(axis=1)
    eer = np.take_along_axis(1 - live_passed + passed, crossing, axis=1)[:, 0] / 2
    auc[0], eer[0] = scores.auc, scores.eer
    rates = ((far + frr) / 2, apcer, frr, (apcer + frr) / 2, auc, eer)
    return dict(zip(METRICS, rates, strict=True)) | {"far": far}
