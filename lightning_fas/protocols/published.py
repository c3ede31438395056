"""The papers' own figures, shown beside ours only for the real data and protocol."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from data_modules.catalog.layouts import BENCHMARKS


class Figure(NamedTuple):
    metric: str
    value: float
    threshold: str
    """Which data chose the threshold and the checkpoint."""
    source: str


def _read_figures() -> dict[tuple[str, str], Figure]:
    """By recipe and cell. A cell such as `CIO M` gives the sources, then the target, by letter."""
    figures = {}
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            key, value = (row["recipe"], row["cell"]), float(row["percent"]) / 100
            figures[key] = Figure(row["metric"], value, row["threshold"], row["source"])
    return figures


FIGURES = _read_figures()
_LETTERS = {layout.name: layout.letter for layout in BENCHMARKS if layout.letter}


def published_figure(recipe: str, cell: str, result: Mapping[str, Any]) -> Figure | None:
    """`cell` is the name of the cell, or of its group of folds."""
    names = [*result["sources"], result["target"]]
    if not result["complete_benchmarks"] or not set(names) <= set(_LETTERS):
        return None
    if result["target"] in result["sources"]:
        return FIGURES.get((recipe, cell)) if set(names) == {"oulu_npu"} else None
    *sources, target = (_LETTERS[name] for name in names)
    key = f"{''.join(sorted(sources))} {target}"
    return FIGURES.get((recipe, key)) if result["split"]["test"] == "train+test" else None
