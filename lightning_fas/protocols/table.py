"""A grid's table: CSV in fractions for programs, Markdown and LaTeX in percent for people."""

from collections.abc import Sequence
from pathlib import Path

from data_modules.storage.csv_files import format_rows
from data_modules.storage.files import write_text
from lightning_fas import __version__
from lightning_fas.evaluation.intervals import MIN_SUBJECTS
from lightning_fas.evaluation.summary import SIMULATED_NOTICE, interval, is_missing, percent
from lightning_fas.evaluation.tables import Table
from lightning_fas.protocols import rows as grid_rows
from lightning_fas.protocols.rows import NON_RESPONSE, Row, grouped
from lightning_fas.runs.folder import FORMAT_VERSION, RunFolder
from lightning_fas.runs.saved import RUNS, read_grid

TITLES = {
    "hter": "HTER",
    "target_eer": "Target EER",
    "auc": "AUC",
    "apcer": "APCER",
    "bpcer": "BPCER",
    "acer": "ACER",
}
THRESHOLDS = (
    "Percent. HTER, APCER, BPCER and ACER use the threshold from the sources' dev data. Target EER "
    "uses the target's own, as most published HTERs do. A video without a score is not accepted."
)
INTERVALS = (
    f"Intervals are 95%, by bootstrap over the target's subjects, if it has {MIN_SUBJECTS} or more."
)


def write_tables(runs: Sequence[Row], folder: Path, baseline: str | None) -> list[Table]:
    """Write table.*, with a `baseline` differences.*, and runs.json, which lists the `runs`."""
    listing = {"format_version": FORMAT_VERSION, "baseline": baseline, "runs": runs}
    grid = read_grid(folder, listing)
    rows = grid_rows.cell_rows(grid)
    tables = [_write(folder / "table", grid_rows.COLUMNS, rows, results_table(rows))]
    for suffix in ("csv", "md", "tex"):  # An earlier call's may be of other models.
        (folder / f"differences.{suffix}").unlink(missing_ok=True)
    if baseline:
        rows = grid_rows.difference_rows(grid)
        columns = grid_rows.DIFFERENCE_COLUMNS
        tables.append(_write(folder / "differences", columns, rows, paired_table(rows)))
    RunFolder(folder).write(RUNS, listing)
    return tables


def _write(stem: Path, columns: Sequence[str], rows: Sequence[Row], table: Table) -> Table:
    write_text(stem.with_suffix(".csv"), format_rows(columns, rows))
    write_text(stem.with_suffix(".md"), table.markdown())
    write_text(stem.with_suffix(".tex"), table.latex())
    return table


def results_table(rows: Sequence[Row]) -> Table:
    recipes = grouped(rows, lambda row: row["recipe"])
    shown = [row for recipe in recipes for row in (*recipe, *grid_rows.summary_rows(recipe))]
    columns = {"Recipe": [r["recipe"] for r in shown], "Cell": [r["cell"] for r in shown]}
    for metric, title in TITLES.items():
        columns[title] = [_figure(row, metric) for row in shown]
        if metric == "hter":
            columns["HTER interval"] = [_interval(row, metric) for row in shown]
    if unscored := any(row.get(key) for row in rows for key in NON_RESPONSE):
        columns |= {key.upper(): [percent(row.get(key)) for row in shown] for key in NON_RESPONSE}
    columns["Published (threshold)"] = [_published(row) for row in shown]
    if any(row.get("version", __version__) != __version__ for row in rows):
        columns["Version"] = [row.get("version", "") for row in shown]
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    notes = [*_notice(rows), THRESHOLDS, INTERVALS]
    if unscored:
        notes.append("APNRR and BPNRR are the shares of attacks and live videos without a score.")
    if any("hter_std" in row for row in shown):
        notes.append("± is the standard deviation over seeds, or over the folds of a group.")
    if sources := dict.fromkeys(r["published_source"] for r in shown if r.get("published_source")):
        notes.append(
            f"Published figures, with the data that set their threshold: {'; '.join(sources)}."
        )
    notes += [f"{r['recipe']}, {r['cell']} {r['status']}" for r in rows if r["status"] != "ok"]
    return Table(list(columns), list(zip(*columns.values(), strict=True)), notes, labels=2)


def paired_table(rows: Sequence[Row]) -> Table:
    metrics = ("hter", "target_eer", "auc")
    lines = [
        [f"{row['recipe']} − {row['baseline']}", row["cell"]]
        + [f"{percent(row[metric])} {_interval(row, metric)}" for metric in metrics]
        for row in rows
    ]
    notes = [*_notice(rows), f"Paired differences in percentage points. {INTERVALS}"]
    return Table(["Recipes", "Cell", *(TITLES[metric] for metric in metrics)], lines, notes, 2)


def _notice(rows: Sequence[Row]) -> list[str]:
    return [SIMULATED_NOTICE] if any(row.get("simulated") for row in rows) else []


def _figure(row: Row, metric: str) -> str:
    if row["status"] != "ok":
        return "failed"
    deviation = row.get(f"{metric}_std")
    return percent(row[metric]) + ("" if is_missing(deviation) else f" ± {percent(deviation)}")


def _interval(row: Row, metric: str) -> str:
    low, high = row.get(f"{metric}_low"), row.get(f"{metric}_high")
    return "" if low is None or high is None else interval(low, high)


def _published(row: Row) -> str:
    if not row.get("published_metric"):
        return ""
    figure = f"{TITLES[row['published_metric']]} {percent(row['published_value'])}"
    return f"{figure} ({row['published_threshold']})"
