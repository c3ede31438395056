"""Where the scores lie, and which kinds of video the errors fall on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_fas.evaluation.metrics import Scores, counts
from lightning_fas.reporting.figures import style
from lightning_fas.reporting.figures.style import (
    add_legend,
    add_panels,
    new_figure,
    plain,
    rows_for,
)

Panels = Mapping[str, tuple[Scores, float]]
"""Each panel's scores and threshold, by its title."""
Look = dict[str, Any]

MOST_TYPES = 15
LIVE_LOOK: Look = {"facecolor": (style.LIVE_COLOUR, 0.45), "edgecolor": style.LIVE_COLOUR}
ATTACK_LOOK: Look = {"facecolor": "none", "edgecolor": style.ATTACK_COLOUR, "hatch": "////"}


def scores_figure(panels: Panels, same_model: bool = False) -> Figure:
    """Histograms by class. One model's panels are stacked on one axis, to show how scores shift."""
    columns = 1 if same_model else style.PANELS_PER_ROW
    figure = new_figure(style.PAGE, 0.6 + 1.45 * rows_for(len(panels), columns))
    everything = [values for each in panels.values() for values in _span(*each)]
    for axes, title in zip(add_panels(figure, len(panels), columns), panels, strict=True):
        scores, threshold = panels[title]
        span = everything if same_model else _span(scores, threshold)
        _draw_scores(axes, scores, threshold, _edges(span, threshold, 48 if same_model else 20))
        axes.set_title(plain(title, 60 if same_model else 24))
    figure.supxlabel("Score (logit; at or above the threshold is accepted as live)")
    figure.supylabel("Share of the class (%)")
    add_legend(figure)
    return figure


def _span(scores: Scores, threshold: float) -> list[float]:
    values = np.append(scores.values, threshold)
    return [np.nanmin(values), np.nanmax(values)]


def _edges(span: list[float], threshold: float, bins: int) -> np.ndarray:
    """The threshold is an edge, so that no bar holds both accepted and rejected videos."""
    width = (max(span) - min(span)) / bins or 1.0
    first, last = ((end - threshold) // width for end in (min(span), max(span)))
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
    figure = new_figure(style.PAGE, 0.5 + (0.75 + 0.2 * types) * rows_for(len(panels), columns))
    for axes, title in zip(add_panels(figure, len(panels), columns), panels, strict=True):
        _draw_errors(axes, *panels[title], letters=64 // columns)
        axes.set_title(plain(title, 88 // columns))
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
    axes.set_yticks(range(len(bars)), [plain(name, letters) for name, *_ in bars])
    axes.set(xlim=(0, 100), ylim=(max(len(bars), 1) - 0.5, -0.5), xticks=(0, 50, 100))
