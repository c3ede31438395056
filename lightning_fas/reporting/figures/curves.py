"""ROC and DET curves, each marked where its threshold puts it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from lightning_fas.evaluation.metrics import Scores
from lightning_fas.reporting.figures.style import COLUMN, add_legend, new_figure, plain, series

DET_TICKS = np.array([0.1, 1, 5, 20, 50, 80, 95])
ACCEPTED = "Attacks accepted (%)"
ROC_LABELS = (ACCEPTED, "Live accepted (%)")


class Curve(NamedTuple):
    label: str
    scores: Scores
    threshold: float
    number: int
    """Chooses its look, which then holds across figures."""


def roc_figure(curves: Sequence[Curve]) -> Figure:
    return _figure(curves, draw_roc, *ROC_LABELS)


def det_figure(curves: Sequence[Curve]) -> Figure:
    return _figure(curves, _draw_det, ACCEPTED, "Live rejected (%)")


def _figure(
    curves: Sequence[Curve], draw: Callable[[Axes, Sequence[Curve]], None], x: str, y: str
) -> Figure:
    figure = new_figure(COLUMN, 3.3)
    draw(figure.add_subplot(xlabel=x, ylabel=y), curves)
    add_legend(figure)
    return figure


def draw_roc(axes: Axes, curves: Sequence[Curve]) -> None:
    _draw(axes, curves, lambda far, frr: (100 * far, 100 * (1 - frr)))
    ticks = range(0, 101, 25)
    axes.set(xlim=(-3, 103), ylim=(-3, 103), xticks=ticks, yticks=ticks)


def _draw_det(axes: Axes, curves: Sequence[Curve]) -> None:
    _draw(axes, curves, lambda far, frr: (_deviate(far), _deviate(frr)))
    places, labels = _deviate(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS]
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(places, [f"≤{labels[0]}", *labels[1:-1], f"≥{labels[-1]}"])
    limits = (places[0] - 0.15, places[-1] + 0.15)
    axes.set(xlim=limits, ylim=limits)


def _deviate(rate: np.ndarray) -> np.ndarray:
    """A rate of zero lies at minus infinity, so rates beyond the ticks go onto the last tick."""
    return ndtri(np.clip(rate, DET_TICKS[0] / 100, DET_TICKS[-1] / 100))


def _draw(axes: Axes, curves: Sequence[Curve], place: Callable[..., tuple[Any, Any]]) -> None:
    for label, scores, threshold, number in curves:
        # The run's threshold is a point of the curve, so its marker is on the line and the legend.
        limits = np.unique([*scores.candidates, threshold])
        axes.plot(
            *place(scores.far(limits), scores.frr(limits)),
            label=plain(label),
            markevery=[int(np.searchsorted(limits, threshold))],
            markersize=6,
            markeredgecolor="white",
            markeredgewidth=0.6,
            **series(number),
        )
    axes.grid()
