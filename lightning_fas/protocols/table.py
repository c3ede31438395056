"""A grid's table: CSV in fractions for programs, Markdown and LaTeX in percent for people."""

from collections.abc import Sequence
from pathlib import Path

from data_modules.storage.csv_files import format_rows
from data_modules.storage.files import write_text
from lightning_fas import __version__
from lightning_fas.evaluation.conventions import CAUTION
from lightning_fas.evaluation.intervals import MIN_SUBJECTS
from lightning_fas.evaluation.summary import interval, percent
from lightning_fas.evaluation.tables import Table
from lightning_fas.protocols import rows as grid_rows
from lightning_fas.protocols.comparison import comparison_tables
from lightning_fas.protocols.rows import NON_RESPONSE, Row, figure_text, grouped, simulated_notes
from lightning_fas.runs.folder import FORMAT_VERSION, RunFolder
from lightning_fas.runs.saved import RUNS, SavedGrid, read_grid

TITLES = {
    "hter": "HTER",
    "target_eer": "Target EER",
    "auc": "AUC",
    "apcer": "APCER",
    "bpcer": "BPCER",
    "acer": "ACER",
}
OBSERVED_TITLES = {
    "best_epoch_eer": "Best epoch EER",
    "best_epoch_auc": "Best epoch AUC",
    "last_ten_eer": "Last ten EER",
    "last_ten_auc": "Last ten AUC",
}
THRESHOLDS = (
    "Percent. HTER, APCER, BPCER and ACER use the threshold from the sources' dev data. Target EER "
    "uses the target's own, as most published HTERs do. A file without a score is not accepted."
)
INTERVALS = (
    f"Intervals are 95%, by bootstrap over the target's subjects, if it has {MIN_SUBJECTS} or more."
)


def write_tables(runs: Sequence[Row], folder: Path, baseline: str | None) -> dict[str, list[Table]]:
    """Write table.*, details.*, with a `baseline` differences.*, and runs.json, which lists `runs`.

    Returns the tables by the names of their files.
    """
    listing = {"format_version": FORMAT_VERSION, "baseline": baseline, "runs": runs}
    grid = read_grid(folder, listing)
    rows = grid_rows.cell_rows(grid)
    write_text(folder / "table.csv", format_rows(grid_rows.COLUMNS, rows))
    tables = {"table": comparison_tables(rows), "details": [results_table(rows)]}
    for suffix in ("csv", "md", "tex"):  # An earlier call's may be of other models.
        (folder / f"differences.{suffix}").unlink(missing_ok=True)
    if baseline:
        rows = grid_rows.difference_rows(grid)
        write_text(folder / "differences.csv", format_rows(grid_rows.DIFFERENCE_COLUMNS, rows))
        tables["differences"] = [paired_table(rows, grid)]
    for name, own in tables.items():
        write_text(folder / f"{name}.md", "\n".join(table.markdown() for table in own))
        write_text(folder / f"{name}.tex", "\n".join(table.latex() for table in own))
    RunFolder(folder).write(RUNS, listing)
    return tables


def results_table(rows: Sequence[Row]) -> Table:
    """Every figure, in a row for each recipe and cell."""
    recipes = grouped(rows, lambda row: row["recipe"])
    shown = [row for recipe in recipes for row in (*recipe, *grid_rows.summary_rows(recipe))]
    columns = {"Recipe": [r["recipe"] for r in shown], "Cell": [r["cell"] for r in shown]}
    for metric, title in TITLES.items():
        columns[title] = [figure_text(row, metric) for row in shown]
        if metric == "hter":
            columns["HTER interval"] = [_interval(row, metric) for row in shown]
    if unscored := any(row.get(key) for row in rows for key in NON_RESPONSE):
        columns |= {key.upper(): [percent(row.get(key)) for row in shown] for key in NON_RESPONSE}
    if observed := any(key in row for row in rows for key in OBSERVED_TITLES):
        for metric, title in OBSERVED_TITLES.items():
            columns[title] = [figure_text(row, metric) for row in shown]
    columns["Published (threshold)"] = [_published(row) for row in shown]
    if any(row.get("version", __version__) != __version__ for row in rows):
        columns["Version"] = [row.get("version", "") for row in shown]
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    notes = [*simulated_notes(rows), THRESHOLDS, INTERVALS]
    if observed:
        notes.append(f"Best epoch and last ten were observed on the target. {CAUTION}")
        notes += grid_rows.short_run_notes(rows)
    if unscored:
        notes.append("APNRR and BPNRR are the shares of attacks and live faces without a score.")
    if any("hter_std" in row for row in shown):
        notes.append("± is the standard deviation over seeds, or over the folds of a group.")
    if sources := dict.fromkeys(r["published_source"] for r in shown if r.get("published_source")):
        notes.append(
            f"Published figures, with the data that set their threshold: {'; '.join(sources)}."
        )
    notes += grid_rows.failure_notes(rows)
    return Table(list(columns), list(zip(*columns.values(), strict=True)), notes, labels=2)


def paired_table(rows: Sequence[Row], grid: SavedGrid) -> Table:
    metrics = ("hter", "target_eer", "auc")
    recipes = grouped(rows, lambda row: row["recipe"])
    shown = [row for own in recipes for row in (*own, *grid_rows.mean_differences(own, grid))]
    lines = [
        [f"{row['recipe']} − {row['baseline']}", row["title"]]
        + [f"{percent(row[metric])} {_interval(row, metric)}" for metric in metrics]
        for row in shown
    ]
    header = ["Recipes", "Cell", *(TITLES[metric] for metric in metrics)]
    notes = [*simulated_notes(rows), INTERVALS]
    return Table(header, lines, notes, 2, "Paired differences, in percentage points.")


def _interval(row: Row, metric: str) -> str:
    low, high = row.get(f"{metric}_low"), row.get(f"{metric}_high")
    return "" if low is None or high is None else interval(low, high)


def _published(row: Row) -> str:
    if not row.get("published_metric"):
        return ""
    figure = f"{TITLES[row['published_metric']]} {percent(row['published_value'])}"
    figure += f", AUC {percent(auc)}" if (auc := row.get("published_auc")) else ""
    return f"{figure} ({row['published_threshold']})"
