"""A grid's runs as the rows of its table."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from lightning_fas.evaluation.conventions import CONVENTIONS, LAST, OBSERVED, flat_figures
from lightning_fas.evaluation.intervals import METRICS, Scored, difference_intervals, intervals
from lightning_fas.evaluation.summary import SIMULATED_NOTICE, is_missing, percent
from lightning_fas.protocols.published import published_figure
from lightning_fas.runs.saved import SavedCell, SavedGrid

T = TypeVar("T")
Row = dict[str, Any]

COUNTS = ("unscored_live", "unscored_attack")
NON_RESPONSE = ("apnrr", "bpnrr")
OBSERVED_COLUMNS = tuple(f"{key}_{metric}" for key in CONVENTIONS for metric in ("eer", "auc"))
RATE_COLUMNS = (*METRICS, *NON_RESPONSE, *OBSERVED_COLUMNS)
COLUMNS = (
    *("recipe", "cell", "sources", "target", "seeds", "threshold", *METRICS, *COUNTS),
    *("status", "simulated"),
    *(f"{metric}_{part}" for metric in METRICS for part in ("std", "low", "high")),
    *(f"published_{part}" for part in ("metric", "value", "threshold", "source")),
    *("version", *NON_RESPONSE, "published_auc"),
    *(f"{metric}{part}" for metric in OBSERVED_COLUMNS for part in ("", "_std")),
)
DIFFERENCE_COLUMNS = (
    *("recipe", "baseline", "cell", "simulated"),
    *(f"{metric}{part}" for metric in METRICS for part in ("", "_low", "_high")),
)
MEAN = "mean"


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def cell_title(cell: SavedCell) -> str:
    """The name as papers write it: `O&C&I→M` for `OCI_to_M`. Any name of another form is kept."""
    if cell.name == cell.target and all(len(name) == 1 for name in (*cell.sources, cell.target)):
        return f"{'&'.join(cell.sources)}→{cell.target}"
    sources, arrow, target = cell.name.partition("_to_")
    names = sources.split("+")
    if len(names) != len(cell.sources):  # Some of them are several sources' letters.
        names = ["&".join(name) if name.isalpha() and name.isupper() else name for name in names]
    return f"{'&'.join(names)}→{target}" if arrow else cell.name


def cell_rows(grid: SavedGrid) -> list[Row]:
    """One row for each recipe and cell: the mean and deviation over seeds, and the interval."""
    return [_cell_row(cell) for cell in grid.cells]


def _cell_row(cell: SavedCell) -> Row:
    results = [run.result | flat_figures(run.result) for run in cell.runs]
    row = {
        "recipe": cell.recipe,
        "cell": cell.name,
        "title": cell_title(cell),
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
    if all(key in result for result in results for key in OBSERVED_COLUMNS):
        row |= _mean_and_std(results, OBSERVED_COLUMNS)
        row["validations"] = min(len(result[OBSERVED]["history"]) for result in results)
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
            name = first["group"] or MEAN
            row = {"recipe": first["recipe"], "cell": name, "title": name, "status": "ok"}
            if first["group"]:
                row |= first.get("group_published", {}) | figures | {"folds": len(members)}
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
        row |= {"title": cell_title(cell), "group": cell.group, "target": a[0]["target"]}
        own, baseline = _mean_and_std(a, METRICS), _mean_and_std(b, METRICS)
        row |= {metric: own[metric] - baseline[metric] for metric in METRICS}
        if a[0]["scored_videos"] == b[0]["scored_videos"]:
            row |= _bounds(difference_intervals(_scored(cell), _scored(base)))
        rows.append(row | {"simulated": a[0]["simulated"]})
    return rows


def mean_differences(rows: Sequence[Row], grid: SavedGrid) -> list[Row]:
    """For one recipe's differences: their mean over each group of folds, or else over all cells.

    A mean needs all of its cells. It has an interval if each cell has its own target dataset, as
    their errors are then independent.
    """
    means = []
    groups = grouped([row for row in rows if row["group"]], lambda row: row["group"])
    for members in groups or [list(rows)]:
        group, count = members[0]["group"], len(members)
        if not 1 < count == len({c.name for c in grid.cells if not group or c.group == group}):
            continue
        mean = {key: members[0][key] for key in ("recipe", "baseline")} | {"title": group or MEAN}
        independent = len({row["target"] for row in members}) == count
        for metric in METRICS:
            mean[metric] = centre = sum(row[metric] for row in members) / count
            if independent and all(f"{metric}_high" in row for row in members):
                half = math.hypot(*(row[f"{metric}_high"] - row[metric] for row in members)) / count
                mean |= _bounds({metric: (centre - half, centre + half)})
        means.append(mean)
    return means


def figure_text(row: Row, metric: str) -> str:
    """In percent, with its deviation if it has one."""
    if row.get("status", "ok") != "ok":
        return "failed"
    deviation = row.get(f"{metric}_std")
    return percent(row.get(metric)) + ("" if is_missing(deviation) else f" ± {percent(deviation)}")


def simulated_notes(rows: Sequence[Row]) -> list[str]:
    return [SIMULATED_NOTICE] if any(row.get("simulated") for row in rows) else []


def short_run_notes(rows: Sequence[Row]) -> list[str]:
    short = dict.fromkeys(row["recipe"] for row in rows if row.get("validations", LAST) < LAST)
    note = f"With fewer than ten validations, the mean is of them all: {', '.join(short)}."
    return [note] if short else []


def failure_notes(rows: Sequence[Row]) -> list[str]:
    failed = (row for row in rows if row["status"] != "ok")
    return [f"{r['recipe']}, {r['cell']} {r['status'].rstrip('.')}." for r in failed]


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
