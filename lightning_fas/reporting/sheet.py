"""A labelled grid of pictures: the layout of the face panels and of the explanations."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_fas.reporting.figures.style import styled

TILE, GAP, MARGIN, LINE = 1.7, 0.12, 0.2, 0.17  # Inches.
MIN_WIDTH = 6.0
LETTER = 0.008
"""A generous mean width of a letter, in inches for each point of its size."""


@dataclass(frozen=True)
class Tile:
    picture: np.ndarray | None
    """(H, W, 3) in 0–1. Without one, the caption takes its place."""
    caption: str = ""


@dataclass(frozen=True)
class ColourBar:
    colours: np.ndarray
    """(H, W, 3) in 0–1, from the least value on the left to the greatest."""
    ticks: Sequence[str]
    """Spread evenly from end to end."""


def draw_sheet(
    title: str,
    rows: Sequence[Sequence[Tile]],
    notes: Sequence[str],
    headings: Sequence[str] = (),
    bar: ColourBar | None = None,
) -> Figure:
    """The title and the notes, the rows of tiles under their columns' headings, and the `bar`."""
    columns = max(map(len, rows), default=0)
    width = max(MIN_WIDTH, 2 * MARGIN + columns * (TILE + GAP) - GAP)
    title = _wrap(title, width - 2 * MARGIN, 13)  # Bold letters are wider.
    text = "\n".join(_wrap(note, width - 2 * MARGIN, 9) for note in notes if note)
    text_top = MARGIN + 1.35 * _height(title)
    tops = [text_top + _height(text) + (2 * LINE if headings else GAP)]
    for row in rows:
        captions = [_wrap(tile.caption, TILE) for tile in row if tile.picture is not None]
        tops.append(tops[-1] + TILE + GAP + max(map(_height, captions), default=0))

    height = tops[-1] + GAP + (3 * LINE if bar else 0)
    with styled():
        figure = Figure((width, height), dpi=130)
        corner: dict[str, Any] = {"va": "top", "parse_math": False}
        figure.text(MARGIN / width, 1 - MARGIN / height, title, size=11, weight="bold", **corner)
        figure.text(MARGIN / width, 1 - text_top / height, text, size=9, **corner)
        for number, row in enumerate(rows):
            for column, tile in enumerate(row):
                left, bottom = MARGIN + column * (TILE + GAP), height - tops[number] - TILE
                axes = figure.add_axes((left / width, bottom / height, TILE / width, TILE / height))
                _draw_tile(axes, tile, headings[column] if headings and not number else "")
        if bar:
            _draw_bar(figure.add_axes((0.25, 2.4 * LINE / height, 0.5, LINE / height)), bar)
    return figure


def _draw_bar(axes: Axes, bar: ColourBar) -> None:
    axes.imshow(bar.colours, extent=(0, len(bar.ticks) - 1, 0, 1), aspect="auto")
    axes.set_xticks(range(len(bar.ticks)), bar.ticks, size=9)
    axes.set_yticks([])


def _draw_tile(axes: Axes, tile: Tile, heading: str) -> None:
    caption = _wrap(tile.caption, TILE)
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_title(heading, size=9, weight="bold", parse_math=False)
    if tile.picture is None:
        axes.text(0.5, 0.5, caption, size=8, ha="center", va="center", parse_math=False)
    else:
        axes.imshow(tile.picture)
        axes.set_xlabel(caption, size=8, labelpad=3, parse_math=False)


def _wrap(text: str, inches: float, size: float = 8) -> str:
    # A file's name need not be valid Unicode, which no font can draw.
    lines = text.encode(errors="backslashreplace").decode().splitlines()
    return "\n".join(textwrap.fill(line, int(inches / (LETTER * size))) for line in lines)


def _height(text: str) -> float:
    return LINE * len(text.splitlines())
