"""A grid's runs as the rows of its table."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from lightning_fas.evaluation.intervals import METRICS, Scored, difference_intervals, intervals
from lightning_fas.protocols.published import published_figure
from lightning_fas.runs.saved import SavedCell, SavedGrid

T = TypeVar("T")
Row = dict[str, Any]

COUNTS = ("unscored_live", "unscored_attack")
NON_RESPONSE = ("apnrr", "bpnrr")
RATE_COLUMNS = (*METRICS, *NON_RESPONSE)
COLUMNS = (
    *("recipe", "cell", "sources", "target", "seeds", "threshold", *METRICS, *COUNTS),
    *("status", "simulated"),
    *(f"{metric}_{part}" for metric in METRICS for part in ("std", "low", "high")),
    *(f"published_{part}" for part in ("metric", "value", "threshold", "source")),
    *("version", *NON_RESPONSE),
)
DIFFERENCE_COLUMNS = (
    *("recipe", "baseline", "cell", "simulated"),
    *(f"{metric}{part}" for metric in METRICS for part in ("", "_low", "_high")),
)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def cell_rows(grid: SavedGrid) -> list[Row]:
    """One row for each recipe and cell: the mean and deviation over seeds, and the interval."""
    return [_cell_row(cell) for cell in grid.cells]


def _cell_row(cell: SavedCell) -> Row:
    results = [run.result for run in cell.runs]
    row = {
        "recipe": cell.recipe,
        "cell": cell.name,
        "group": cell.group,
        "sources": " ".join(results[0]["sources"] if results else cell.sources),
        "target": results[0]["target"] if results else cell.target,
        "seeds": len(cell.runs) + len(cell.failures),
        "status": "ok",
    }
    # A mean over the seeds that happened to finish would flatter a recipe that diverges.
    if error := next(iter(cell.failures.values()), None):
        return row | {"status": f"failed: {error.splitlines()[0]}"}
    row |= _mean_and_std(results, ("threshold", *METRICS))
    row |= {key: results[0][key] for key in (*COUNTS, *NON_RESPONSE, "simulated")}
    row["version"] = " ".join(sorted({result["versions"]["lightning-fas"] for result in results}))
    row |= _bounds(intervals(_scored(cell)))
    row["group_published"] = _published(cell.recipe, cell.group, results[0])
    return row | _published(cell.recipe, cell.name, results[0])


def _published(recipe: str, cell: str, result: Row) -> Row:
    figure = published_figure(recipe, cell, result)
    return {f"published_{k}": value for k, value in figure._asdict().items()} if figure else {}


def summary_rows(rows: Sequence[Row]) -> list[Row]:
    """For one recipe's rows: mean ± deviation of each group of folds, or else the mean of all."""
    summaries = []
    groups = grouped([row for row in rows if row["group"]], lambda row: row["group"])
    for members in groups or [list(rows)]:
        if len(members) > 1 and all(row["status"] == "ok" for row in members):
            first, figures = members[0], _mean_and_std(members, RATE_COLUMNS)
            row = {"recipe": first["recipe"], "cell": first["group"] or "mean", "status": "ok"}
            if first["group"]:
                row |= first.get("group_published", {}) | figures
            summaries.append(row | {metric: figures[metric] for metric in RATE_COLUMNS})
    return summaries


def difference_rows(grid: SavedGrid) -> list[Row]:
    """Each other recipe minus the grid's baseline, cell by cell, paired by subject."""
    cells = [cell for cell in grid.cells if not cell.failures]
    bases = {cell.name: cell for cell in cells if cell.recipe == grid.baseline}
    rows = []
    for cell in cells:
        if cell.recipe == grid.baseline or not (base := bases.get(cell.name)):
            continue
        a, b = ([run.result for run in side.runs] for side in (cell, base))
        row = {"recipe": cell.recipe, "baseline": base.recipe, "cell": cell.name}
        own, baseline = _mean_and_std(a, METRICS), _mean_and_std(b, METRICS)
        row |= {metric: own[metric] - baseline[metric] for metric in METRICS}
        if a[0]["scored_videos"] == b[0]["scored_videos"]:
            row |= _bounds(difference_intervals(_scored(cell), _scored(base)))
        rows.append(row | {"simulated": a[0]["simulated"]})
    return rows


def _scored(cell: SavedCell) -> list[Scored]:
    return [(run.scored, run.threshold) for run in cell.runs]


def _mean_and_std(results: Sequence[Row], keys: Sequence[str]) -> Row:
    row = {}
    for key in keys:
        values = np.array([result.get(key) for result in results], dtype=float)
        row[key] = float(values.mean())
        if len(values) > 1:
            row[f"{key}_std"] = float(values.std(ddof=1))
    return row


def _bounds(bounds: dict[str, tuple[float, float]]) -> Row:
    return {
        f"{metric}_{end}": value
        for metric, pair in bounds.items()
        for end, value in zip(("low", "high"), pair, strict=True)
    }
