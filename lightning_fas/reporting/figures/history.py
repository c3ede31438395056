"""Training curves, from the history of each stage in result.json."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from lightning_fas.evaluation.conventions import CONVENTIONS
from lightning_fas.reporting.figures import style

Stage = Mapping[str, Any]
Stages = Mapping[str, Stage]

LOSSES = {"train/classification": "Train", "dev/loss": "Dev"}
MOST_MARKERS = 12
STEP = "Training step"


def training_figure(stages: Stages) -> Figure:
    """Each stage's classification loss on train and on dev."""
    figure, panels = _stage_panels(list(stages), "Classification loss")
    for name, stage in stages.items():
        for number, (key, label) in enumerate(LOSSES.items()):
            _draw(panels[name], stage, key, label, number)
        _mark_kept(panels[name], stage)
    style.add_legend(figure)
    return figure


def dev_loss_figure(runs: Mapping[str, Stages]) -> Figure:
    """The dev loss of several runs of one recipe, stage by stage."""
    names = dict.fromkeys(name for stages in runs.values() for name in stages)
    figure, panels = _stage_panels(list(names), "Dev loss")
    for number, (label, stages) in enumerate(runs.items()):
        for name, stage in stages.items():
            _draw(panels[name], stage, "dev/loss", label, number)
    style.add_legend(figure)
    return figure


def observed_figure(observed: Mapping[str, Any], stage: Stage) -> Figure:
    """The target's EER during `stage`, and what the literature's conventions make of it."""
    figure = style.new_figure(style.COLUMN, 2.6)
    axes = figure.add_subplot(xlabel=STEP, ylabel="Target EER (%)")
    steps, eers = np.array([(e["step"], e["eer"]) for e in observed["history"]], float).T
    best, last = observed["best_epoch"], observed["last_ten"]
    recent = slice(-last["validations"], None)
    mean = np.full(last["validations"], 100 * eers[recent].mean())
    axes.plot(steps, 100 * eers, ".-", color=style.BLUE, label="Each validation")
    axes.plot(steps[recent], mean, "--", color=style.GREEN, label=CONVENTIONS["last_ten"])
    chosen = steps == best["step"]
    star: dict[str, Any] = {"color": style.VERMILION, "ms": 10, "label": CONVENTIONS["best_epoch"]}
    axes.plot(steps[chosen], 100 * eers[chosen], "*", **star)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.grid(True)
    _mark_kept(axes, stage)
    style.add_legend(figure)
    return figure


def terms(stage: Stage, prefix: str) -> list[str]:
    """The names logged under `prefix`, without the total loss."""
    keys = dict.fromkeys(key for epoch in stage["history"] for key in epoch)
    return [
        key.removeprefix(prefix) for key in keys if key.startswith(prefix) and key != "train/loss"
    ]


def terms_figure(stage: Stage, prefix: str, quantity: str, log: bool = False) -> Figure:
    """A line for each of the stage's `terms`."""
    names = terms(stage, prefix)
    figure = style.new_figure(style.COLUMN, 2.6)
    axes = figure.add_subplot(xlabel=STEP, ylabel=quantity)
    for number, name in enumerate(names):
        _draw(axes, stage, prefix + name, name, number)
    if log:
        _log_scale(axes)
    _mark_kept(axes, stage)
    style.add_legend(figure)
    return figure


def _stage_panels(names: list[str], quantity: str) -> tuple[Figure, dict[str, Axes]]:
    several = len(names) > 1
    size = (style.PAGE, 0.6 + 1.5 * style.rows_for(len(names))) if several else (style.COLUMN, 2.6)
    figure = style.new_figure(*size)
    panels = dict(zip(names, style.add_panels(figure, len(names)), strict=True))
    for name, axes in panels.items():
        axes.set_title(style.plain(name) if several else "")
    figure.supxlabel(STEP)
    figure.supylabel(quantity)
    return figure, panels


def _draw(axes: Axes, stage: Stage, key: str, label: str, number: int) -> None:
    points = [(e["step"], e[key]) for e in stage["history"] if e.get(key) is not None]
    if points:
        every = style.rows_for(len(points), MOST_MARKERS)
        look = style.series(number)
        axes.plot(*np.transpose(points), label=style.plain(label), ms=3.5, markevery=every, **look)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.grid(True)


def _mark_kept(axes: Axes, stage: Stage) -> None:
    axes.axvline(stage["best_step"], color=style.GREY, linestyle=":", label="Weights kept")


def _log_scale(axes: Axes) -> None:
    low, high = axes.dataLim.intervaly
    if 0 < 20 * low < high:  # A zero would vanish, and a short range reads better as it is.
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator())
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
