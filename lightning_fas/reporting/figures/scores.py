"""Figures of scores: ROC and DET curves, histograms, and the kinds of video that errors fall on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from scipy.special import ndtri

from lightning_fas.evaluation.metrics import Scores, counts
from lightning_fas.evaluation.summary import percent
from lightning_fas.reporting.figures import style

DET_TICKS = np.array([0.1, 1, 5, 20, 50, 80, 95])
ATTACKS_ACCEPTED, LIVE_ACCEPTED = "Attacks accepted (%)", "Live accepted (%)"
MARKER_KEY = "Markers: the threshold set on dev"
ROC_TICKS = {5: 1, 10: 2, 20: 5, 30: 10, 40: 10, 60: 20, 80: 20, 100: 25}
"""How much of an axis may be shown, in percent, and the distance between its ticks then."""


class Curve(NamedTuple):
    label: str
    scores: Scores
    threshold: float
    number: int
    """Selects its colour, line and marker, which are then the same in every figure."""


def roc_figure(curves: Sequence[Curve]) -> Figure:
    figure = style.new_figure(style.COLUMN, 3.3)
    named = [
        curve._replace(label=f"{style.plain(curve.label)} (AUC {percent(curve.scores.auc)})")
        for curve in curves
    ]
    draw_roc(figure.add_subplot(xlabel=ATTACKS_ACCEPTED, ylabel=LIVE_ACCEPTED), named)
    add_curves_legend(figure)
    return figure


def draw_roc(axes: Axes, curves: Sequence[Curve]) -> None:
    """The top left corner, as far as twice the worst EER and every curve's threshold.

    Labels are drawn as they are, so they must be `plain`.
    """
    _draw(axes, curves, lambda far, frr: (100 * far, 100 * (1 - frr)))
    reach = max((2 * curve.scores.eer for curve in curves), default=1)
    across, down = (
        _roc_ticks(max([reach, *(rate(curve.scores, curve.threshold) for curve in curves)]))
        for rate in (Scores.far, Scores.frr)
    )
    margins = np.array([-0.04, 1.04])
    axes.set(xticks=across, xlim=across[-1] * margins)
    axes.set(yticks=100 - down, ylim=100 - down[-1] * margins[::-1])


def _roc_ticks(rate: float) -> np.ndarray:
    end = next((end for end in ROC_TICKS if 100 * rate <= end), 100)
    return np.arange(0, end + 0.1, ROC_TICKS[end])


def add_curves_legend(figure: Figure | SubFigure, names: bool = True) -> None:
    """The curves' `names`, and what their markers mean."""
    key = Line2D([], [], color=style.GREY, marker="o", linestyle="none", label=MARKER_KEY)
    style.add_legend(figure, extra=[key], drawn=names)


def det_figure(curves: Sequence[Curve]) -> Figure:
    figure = style.new_figure(style.COLUMN, 3.3)
    axes = figure.add_subplot(xlabel=ATTACKS_ACCEPTED, ylabel="Live rejected (%)")
    named = [curve._replace(label=style.plain(curve.label)) for curve in curves]
    _draw(axes, named, lambda far, frr: (_deviate(far), _deviate(frr)))
    places, labels = _deviate(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS]
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(places, [f"≤{labels[0]}", *labels[1:-1], f"≥{labels[-1]}"])
    limits = (places[0] - 0.15, places[-1] + 0.15)
    axes.set(xlim=limits, ylim=limits)
    add_curves_legend(figure)
    return figure


def _deviate(rate: np.ndarray) -> np.ndarray:
    """A rate of zero lies at minus infinity, so rates beyond the ticks go onto the last tick."""
    return ndtri(np.clip(rate, DET_TICKS[0] / 100, DET_TICKS[-1] / 100))


def _draw(axes: Axes, curves: Sequence[Curve], place: Callable[..., tuple[Any, Any]]) -> None:
    for label, scores, threshold, number in curves:
        # The run's threshold is a point of the curve, so its marker is on the line and the legend.
        limits = np.unique([*scores.candidates, threshold])
        axes.plot(
            *place(scores.far(limits), scores.frr(limits)),
            label=label,
            markevery=[int(np.searchsorted(limits, threshold))],
            markersize=6,
            markeredgecolor="white",
            markeredgewidth=0.6,
            **style.series(number),
        )
    axes.grid()


Panels = Mapping[str, tuple[Scores, float]]
"""Each panel's scores and threshold, by its title."""
Look = dict[str, Any]

MOST_TYPES = 15
LIVE_LOOK: Look = {"facecolor": (style.LIVE_COLOUR, 0.45), "edgecolor": style.LIVE_COLOUR}
ATTACK_LOOK: Look = {"facecolor": "none", "edgecolor": style.ATTACK_COLOUR, "hatch": "////"}


def scores_figure(panels: Panels, same_model: bool = False) -> Figure:
    """Histograms by class. One model's panels are stacked on one axis, to show how scores shift."""
    columns = 1 if same_model else style.PANELS_PER_ROW
    figure = style.new_figure(style.PAGE, 0.6 + 1.45 * style.rows_for(len(panels), columns))
    everything = np.concatenate([scores.values for scores, _ in panels.values()])
    for axes, title in zip(style.add_panels(figure, len(panels), columns), panels, strict=True):
        scores, threshold = panels[title]
        values = everything if same_model else scores.values
        _draw_scores(axes, scores, threshold, _edges(values, threshold, 48 if same_model else 20))
        axes.set_title(style.plain(title, 60 if same_model else 24))
    figure.supxlabel("Score (logit; at or above the threshold is accepted as live)")
    figure.supylabel("Share of the class (%)")
    style.add_legend(figure)
    return figure


def _edges(values: np.ndarray, threshold: float, bins: int) -> np.ndarray:
    """The threshold is an edge, so that no bar holds both accepted and rejected videos."""
    low, high = np.nanmin(values, initial=threshold), np.nanmax(values, initial=threshold)
    width = (high - low) / bins or 1.0
    first, last = ((end - threshold) // width for end in (low, high))
    return threshold + width * np.arange(first - 1, last + 3)


def _draw_scores(axes: Axes, scores: Scores, threshold: float, edges: np.ndarray) -> None:
    classes = (("Live", scores.is_live, LIVE_LOOK), ("Attack", ~scores.is_live, ATTACK_LOOK))
    for name, members, look in classes:
        if members.any():
            heights = np.histogram(scores.values[members & scores.scored], edges)[0]
            shares = 100 * heights / members.sum()
            axes.stairs(shares, edges, fill=True, linewidth=0.9, label=name, **look)
    if not scores.scored.all():
        unscored = "No score: {unscored_live} live, {unscored_attack} attack"
        axes.set_xlabel(unscored.format(**counts(scores)), color=style.GREY, loc="left")
    axes.axvline(threshold, color=style.BLACK, linestyle="--", label="Threshold, set on dev")
    axes.set_xlim(edges[0], edges[-1])


def errors_figure(panels: Panels) -> Figure:
    """The share of live videos rejected, and of each attack type accepted."""
    columns = style.PANELS_PER_ROW if len(panels) > 2 else 2
    types = min(MOST_TYPES, max(len(scores.attack_masks) for scores, _ in panels.values()))
    height = 0.5 + (0.75 + 0.2 * types) * style.rows_for(len(panels), columns)
    figure = style.new_figure(style.PAGE, height)
    for axes, title in zip(style.add_panels(figure, len(panels), columns), panels, strict=True):
        _draw_errors(axes, *panels[title], letters=64 // columns)
        axes.set_title(style.plain(title, 88 // columns))
    figure.supxlabel("Wrongly decided (%)")
    return figure


def _draw_errors(axes: Axes, scores: Scores, threshold: float, letters: int) -> None:
    rates = scores.apcer_by_type(threshold)
    worst = sorted(rates, key=lambda name: -rates[name])[:MOST_TYPES]
    bars = [(t, rates[t], len(scores.by_type[t].values), ATTACK_LOOK) for t in rates if t in worst]
    if lives := int(scores.is_live.sum()):
        bars.insert(0, ("live", scores.frr(threshold), lives, LIVE_LOOK))
    for place, (_, rate, count, look) in enumerate(bars):
        bar = axes.barh(place, 100 * rate, height=0.65, **look)
        inside = rate > 0.6
        axes.bar_label(
            bar,
            [f"{round(rate * count)} of {count}"],
            label_type="center" if inside else "edge",
            padding=0 if inside else 3,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
        )
    axes.set_yticks(range(len(bars)), [style.plain(name, letters) for name, *_ in bars])
    axes.set(xlim=(0, 100), ylim=(max(len(bars), 1) - 0.5, -0.5), xticks=(0, 50, 100))
