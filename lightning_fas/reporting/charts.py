"""The captioned figures that a run's report and a grid's have in common."""

from collections.abc import Collection, Mapping, Sequence

from lightning_fas.reporting.figures.curves import Curve, det_figure, roc_figure
from lightning_fas.reporting.figures.distributions import (
    MOST_TYPES,
    Panels,
    errors_figure,
    scores_figure,
)
from lightning_fas.reporting.figures.tsne import FEWEST_VIDEOS, embedding_map, tsne_figure
from lightning_fas.reporting.page import Chart
from lightning_fas.runs.saved import SavedRun

MARKED = (
    "A marker shows where the threshold from dev falls. A curve ends early if some videos have no "
    "score, as no threshold accepts them."
)


def score_charts(panels: Panels, prefix: str = "", same_model: bool = False) -> list[Chart | str]:
    """ROC, DET, the score distributions and the errors by type."""
    curves = [Curve(title, *panels[title], number) for number, title in enumerate(panels)]
    errors = "Live videos rejected, and attacks of each type accepted, at the threshold."
    if any(len(scores.attack_masks) > MOST_TYPES for scores, _ in panels.values()):
        errors += f" Only the {MOST_TYPES} worst types are shown."
    return [
        *_curve_charts(curves, prefix),
        Chart(f"{prefix}scores", scores_figure(panels, same_model), "Scores by class."),
        Chart(f"{prefix}errors", errors_figure(panels), errors),
    ]


def _curve_charts(curves: Sequence[Curve], prefix: str) -> list[Chart | str]:
    blocks: list[Chart | str] = [
        f"{curve.label} has no ROC or DET curve, which take scores of both classes."
        for curve in curves
        if not curve.scores.has_both_classes
    ]
    if whole := [curve for curve in curves if curve.scores.has_both_classes]:
        blocks += [
            Chart(f"{prefix}roc", roc_figure(whole), f"ROC. {MARKED}"),
            Chart(f"{prefix}det", det_figure(whole), f"DET, on normal-deviate axes. {MARKED}"),
        ]
    return blocks


def tsne_charts(runs: Mapping[str, SavedRun], prefix: str = "") -> list[Chart | str]:
    maps = {title: found for title, run in runs.items() if (found := embedding_map(run))}
    blocks: list[Chart | str] = [
        f"{title or 'This run'} has no t-SNE: its folder holds fewer than {FEWEST_VIDEOS} "
        "distinct embeddings, or some that are not finite."
        for title in runs
        if title not in maps
    ]
    caption = (
        "t-SNE of the features that the score is read from, for a balanced sample of videos. "
        "Neighbours are meaningful; the sizes of clusters and the gaps between them are not."
    )
    return [*blocks, Chart(f"{prefix}tsne", tsne_figure(maps), caption)] if maps else blocks


def face_charts(run: SavedRun, trust: Collection[str], prefix: str = "") -> list[Chart]:
    from lightning_fas.reporting.panels import run_panels  # Imports torch, and reads the data.

    panels = run_panels(run.folder, trust).items()
    return [Chart(f"{prefix}faces-{title}", figure, title) for title, figure in panels]
