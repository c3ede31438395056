"""What goes into the report of a grid: an overview, and then a section for each recipe."""

from collections.abc import Collection, Iterator, Sequence

from data_modules.errors import InputError
from lightning_fas.evaluation.summary import percent
from lightning_fas.evaluation.tables import Table
from lightning_fas.protocols.rows import Row, cell_rows, difference_rows
from lightning_fas.protocols.table import paired_table, results_table
from lightning_fas.reporting import run_tables
from lightning_fas.reporting.charts import MARKED, face_charts, score_charts, tsne_charts
from lightning_fas.reporting.figures import comparison
from lightning_fas.reporting.figures.history import dev_loss_figure
from lightning_fas.reporting.page import Chart, Page, Section
from lightning_fas.runs.saved import SavedCell, SavedGrid

MOST_DETAILED = 12
"""The most rows that a table may have for each to get the slow figures."""


def grid_page(grid: SavedGrid, faces: bool, trust: Collection[str]) -> Page:
    detailed = len(grid.cells) <= MOST_DETAILED
    if faces and not detailed:
        raise InputError(f"{grid.folder} has too many cells for --faces. Name one run's folder.")
    rows = cell_rows(grid)
    paired = [paired_table(difference_rows(grid))] if grid.baseline else []
    sections = [
        Section("Results", grid.tables or [results_table(rows), *paired]),
        Section("Overview", _overview(grid, rows, detailed)),
    ]
    for recipe in grid.recipes:
        cells = [cell for cell in grid.cells if cell.recipe == recipe]
        blocks: list[Chart | Section | str] = list(_recipe_charts(cells, f"{recipe}-", detailed))
        blocks += [_cell_section(grid, cell, faces, trust) for cell in cells]
        sections.append(Section(recipe, blocks))
    failed = sum(len(cell.failures) for cell in grid.cells)
    total = len(grid.runs) + failed
    return Page(
        title=grid.folder.resolve().name,
        subtitle=f"Recipes: {len(grid.recipes)}. Cells: {len(grid.cell_names)}. Runs: {total}.",
        notices=[f"{failed} of {total} runs failed. Their cells say why."] if failed else [],
        sections=sections,
    )


def _overview(grid: SavedGrid, rows: Sequence[Row], detailed: bool) -> list[Chart | str]:
    caption = "Mean over seeds. Where HTER is far above EER, the threshold transfers badly."
    blocks: list[Chart | str] = [Chart("overview", comparison.errors_by_cell(grid, rows), caption)]
    if comparison.rocs_are_legible(grid):
        blocks.append(Chart("roc", comparison.rocs_by_cell(grid), f"ROC by cell. {MARKED}"))
    more = "every figure of one run" if detailed else "a run's t-SNE and training curves"
    note = f"Curves and lists show each cell's first finished seed. For {more}, use its folder: "
    return [*blocks, note + "python -m lightning_fas report RUN_DIR"]


def _recipe_charts(
    cells: Sequence[SavedCell], prefix: str, detailed: bool
) -> Iterator[Chart | str]:
    if not (runs := {cell.name: cell.runs[0] for cell in cells if cell.runs}):
        return
    panels = {name: (run.scored.scores, run.threshold) for name, run in runs.items()}
    yield from score_charts(panels, prefix)
    if detailed:
        yield from tsne_charts(runs, prefix)
        stages = {name: run.result["stages"] for name, run in runs.items()}
        if any(stages.values()):
            yield Chart(f"{prefix}training", dev_loss_figure(stages), "Dev loss by epoch.")


def _cell_section(grid: SavedGrid, cell: SavedCell, faces: bool, trust: Collection[str]) -> Section:
    blocks: list[str | Table | Chart] = [f"Seed {s} failed: {e}" for s, e in cell.failures.items()]
    if cell.runs:
        run = cell.runs[0]
        blocks += [
            _seeds_table(grid, cell),
            run_tables.rates_table(run, with_intervals=False),
            run_tables.mistakes_table(run),
            *(face_charts(run, trust, f"{cell.recipe}-{cell.name}-") if faces else []),
            run_tables.split_table(run),
            run_tables.unusable_table(run),
        ]
    content = "failed" if cell.failures else "seeds, worst mistakes and data"
    return Section(f"{cell.name}: {content}", blocks)


def _seeds_table(grid: SavedGrid, cell: SavedCell) -> Table:
    rows = [
        [run.folder.relative_to(grid.folder).as_posix()]
        + [percent(run.result[key]) for key in ("hter", "target_eer", "auc")]
        for run in cell.runs
    ]
    return Table(["Run folder", "HTER", "Target EER", "AUC"], rows)
