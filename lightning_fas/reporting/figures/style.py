"""The look that all figures share. Colour is never the only cue."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

# Okabe and Ito's palette, without the yellow, which is lost on white.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, BLACK, GREY = "#E69F00", "#56B4E9", "#000000", "#666666"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK)
LIVE_COLOUR, ATTACK_COLOUR = BLUE, VERMILION
LINES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v")

COLUMN, PAGE = 3.5, 7.2
"""Inches: the width of one column of a paper, and of both."""

PANELS_PER_ROW = 4


def styled() -> AbstractContextManager[None]:
    """Draw and save inside this. It sets the user's own matplotlib settings aside."""
    return matplotlib.style.context(["default", Path(__file__).with_name("report.mplstyle")])


def series(number: int) -> dict[str, Any]:
    """The colour, line and marker of a figure's n-th series."""
    return {
        "color": PALETTE[number % len(PALETTE)],
        "linestyle": LINES[number % len(LINES)],
        "marker": MARKERS[number % len(MARKERS)],
    }


def plain(name: str, most: int = 40) -> str:
    """A user's name for something as a label: printable, of bounded length, and never mathtext."""
    text = "".join(char if char.isprintable() else " " for char in name)
    if len(text) > most:
        text = f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"
    return text.replace("$", r"\$")


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def rows_for(count: int, columns: int = PANELS_PER_ROW) -> int:
    return math.ceil(count / columns)


def add_panels(figure: Figure | SubFigure, count: int, columns: int = PANELS_PER_ROW) -> list[Axes]:
    """`count` axes in rows of at most `columns`."""
    grid = figure.add_gridspec(rows_for(count, columns), min(count, columns))
    return [figure.add_subplot(grid[number]) for number in range(count)]


def add_legend(
    figure: Figure | SubFigure,
    most_columns: int = 4,
    extra: Sequence[Artist] = (),
    drawn: bool = True,
) -> None:
    """One legend above all of the figure's axes, of what is `drawn` in them and of any `extra`.

    A whole figure grows to make room for it.
    """
    found = [each for axes in figure.get_axes() for each in (*axes.patches, *axes.lines) if drawn]
    # Matplotlib's own search would drop a user's name that starts with an underscore.
    named = {str(each.get_label()): each for each in (*found, *extra)}
    named = {label: each for label, each in named.items() if not label.startswith("_child")}
    entry_inches = 0.55 + 0.062 * max(map(len, named), default=0)
    fitting = int(figure.bbox.width / figure.dpi / entry_inches)
    columns = max(1, min(most_columns, fitting))
    figure.legend(named.values(), named.keys(), loc="outside upper center", ncols=columns)
    if isinstance(figure, Figure):
        figure.set_figheight(figure.get_figheight() + 0.18 * (rows_for(len(named), columns) - 1))
