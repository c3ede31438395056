"""A grid's outcomes as the rows of its table."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from lightning_fas.evaluation.intervals import METRICS, Scored, difference_intervals, intervals
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.protocols.published import published_figure
from lightning_fas.protocols.runner import Outcome
from lightning_fas.runs.folder import TEST_SCORES

T = TypeVar("T")
Row = dict[str, Any]

COUNTS = ("unscored_live", "unscored_attack")
COLUMNS = (
    *("recipe", "cell", "sources", "target", "seeds", "threshold", *METRICS, *COUNTS),
    *("status", "simulated"),
    *(f"{metric}_{part}" for metric in METRICS for part in ("std", "low", "high")),
    *(f"published_{part}" for part in ("metric", "value", "threshold", "source")),
    "version",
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


def _by_cell(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    return grouped(outcomes, lambda outcome: (outcome.run.recipe, outcome.run.cell.name))


def cell_rows(outcomes: Sequence[Outcome]) -> list[Row]:
    """One row for each recipe and cell: the mean and deviation over seeds, and the interval."""
    return [_cell_row(seeds) for seeds in _by_cell(outcomes)]


def _cell_row(seeds: Sequence[Outcome]) -> Row:
    run, results = seeds[0].run, [seed.result for seed in seeds if seed.result]
    row = {
        "recipe": run.recipe,
        "cell": run.cell.name,
        "group": run.cell.group,
        "sources": " ".join(results[0]["sources"] if results else run.cell.sources),
        "target": results[0]["target"] if results else run.cell.target,
        "seeds": len(seeds),
        "status": "ok",
    }
    # A mean over the seeds that happened to finish would flatter a recipe that diverges.
    if failed := next((seed for seed in seeds if not seed.result), None):
        return row | {"status": f"failed: {(failed.error or 'not run').splitlines()[0]}"}
    row |= _spread(results, ("threshold", *METRICS))
    row |= {key: results[0][key] for key in (*COUNTS, "simulated")}
    row["version"] = " ".join(sorted({result["versions"]["lightning-fas"] for result in results}))
    row |= _bounds(intervals(_scored(seeds)))
    for prefix, name in (("published", run.cell.name), ("group_published", run.cell.group)):
        if figure := published_figure(run.recipe, name, results[0]):
            row |= {f"{prefix}_{part}": value for part, value in figure._asdict().items()}
    return row


def summary_rows(rows: Sequence[Row]) -> list[Row]:
    """For one recipe's rows: mean ± deviation of each group of folds, or else the mean of all."""
    summaries = []
    groups = grouped([row for row in rows if row["group"]], lambda row: row["group"])
    for members in groups or [list(rows)]:
        if len(members) > 1 and all(row["status"] == "ok" for row in members):
            first, figures = members[0], _spread(members, METRICS)
            row = {"recipe": first["recipe"], "cell": first["group"] or "mean", "status": "ok"}
            if first["group"]:
                row |= {k[6:]: value for k, value in first.items() if k[:6] == "group_"} | figures
            summaries.append(row | {metric: figures[metric] for metric in METRICS})
    return summaries


def difference_rows(outcomes: Sequence[Outcome], baseline: str) -> list[Row]:
    """Each other recipe minus `baseline`, cell by cell, paired by subject."""
    cells = [seeds for seeds in _by_cell(outcomes) if all(seed.result for seed in seeds)]
    bases = {seeds[0].run.cell.name: seeds for seeds in cells if seeds[0].run.recipe == baseline}
    rows = []
    for seeds in cells:
        run = seeds[0].run
        if run.recipe == baseline or not (base := bases.get(run.cell.name)):
            continue
        a, b = ([seed.result or {} for seed in side] for side in (seeds, base))
        row = {"recipe": run.recipe, "baseline": baseline, "cell": run.cell.name}
        row |= {
            metric: _spread(a, METRICS)[metric] - _spread(b, METRICS)[metric] for metric in METRICS
        }
        if a[0]["scored_videos"] == b[0]["scored_videos"]:
            row |= _bounds(difference_intervals(_scored(seeds), _scored(base)))
        rows.append(row | {"simulated": a[0]["simulated"]})
    return rows


def _scored(seeds: Sequence[Outcome]) -> list[Scored]:
    return [
        (read_scores(seed.run.config.run_dir / TEST_SCORES), seed.result["threshold"])
        for seed in seeds
        if seed.result
    ]


def _spread(results: Sequence[Row], keys: Sequence[str]) -> Row:
    row = {}
    for key in keys:
        values = np.array([result[key] for result in results], dtype=float)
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
