"""The papers' own figures, shown beside ours only for the real data and protocol."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from data_modules.catalog.layouts import BENCHMARKS


class Figure(NamedTuple):
    metric: str
    value: float
    threshold: str
    """Which data chose the threshold and the checkpoint."""
    source: str
    auc: float | None = None


def _read_figures() -> dict[tuple[str, str, str], Figure]:
    """By recipe, cell, and each `data.target_split` that the figure may stand beside."""
    figures = {}
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            value, auc = (
                float(row["percent"]) / 100,
                float(row["auc"]) / 100 if row["auc"] else None,
            )
            figure = Figure(row["metric"], value, row["threshold"], row["source"], auc)
            for split in row["target_split"].split(" "):
                figures[row["recipe"], row["cell"], split] = figure
    return figures


FIGURES = _read_figures()
_LETTERS = {layout.name: layout.letter for layout in BENCHMARKS if layout.letter}
_SAME_SOURCE = {"flip_celeb": "celeba_spoof"}


def published_figure(recipe: str, cell: str, result: Mapping[str, Any]) -> Figure | None:
    """`cell` is the name of the cell, or of its group of folds."""
    sources, target, split = result["sources"], result["target"], result["split"]
    if not result["complete_benchmarks"]:
        return None
    if target in sources:
        return FIGURES.get((recipe, cell, "")) if set(sources) == {"oulu_npu"} else None
    if split.get("protocols"):  # Only a part of some dataset was used.
        return None
    return FIGURES.get((recipe, _cell_key(sources, target), split["test"]))


def _cell_key(sources: Sequence[str], target: str) -> str:
    """As in `CIO+celeba_spoof M`: the sources in order, by letter where they have one."""
    letters = "".join(sorted(_LETTERS[name] for name in sources if name in _LETTERS))
    others = sorted(_SAME_SOURCE.get(name, name) for name in sources if name not in _LETTERS)
    return f"{'+'.join(filter(None, [letters, *others]))} {_LETTERS.get(target, target)}"
