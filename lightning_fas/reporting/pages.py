"""What goes into the report of a run, and into a grid's: an overview, then each recipe."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from data_modules.catalog.records import DEV
from data_modules.errors import InputError
from lightning_fas.evaluation.conventions import OBSERVED
from lightning_fas.evaluation.summary import RATES, is_missing, percent
from lightning_fas.evaluation.tables import Table
from lightning_fas.protocols.comparison import comparison_tables
from lightning_fas.protocols.rows import Row, cell_rows, cell_title, difference_rows
from lightning_fas.protocols.table import paired_table, results_table
from lightning_fas.reporting import run_tables
from lightning_fas.reporting.figures import comparison, history, style, tsne
from lightning_fas.reporting.figures import scores as score_figures
from lightning_fas.reporting.figures.scores import MOST_TYPES, Curve, Panels
from lightning_fas.reporting.page import Chart, Page, Section
from lightning_fas.runs.saved import SavedCell, SavedGrid, SavedRun

Blocks = Iterator[Chart | str]

MARKED = (
    "A marker shows where the threshold from dev falls. A curve ends early if some files have no "
    "score, as no threshold accepts them."
)
CORNER = "Each panel is zoomed to the corner that holds its equal-error points and markers."


def score_charts(panels: Panels, prefix: str = "", same_model: bool = False) -> Blocks:
    """ROC, DET, the score distributions and the errors by type."""
    curves = []
    for number, (title, (scores, threshold)) in enumerate(panels.items()):
        if scores.has_both_classes:
            curves.append(Curve(title, scores, threshold, number))
        else:
            yield f"{title} has no ROC or DET curve, which take scores of both classes."
    if curves:
        yield Chart(f"{prefix}roc", score_figures.roc_figure(curves), f"ROC. {CORNER} {MARKED}")
        caption = f"DET, on normal-deviate axes. {MARKED}"
        yield Chart(f"{prefix}det", score_figures.det_figure(curves), caption)
    histograms = score_figures.scores_figure(panels, same_model)
    yield Chart(f"{prefix}scores", histograms, "Scores by class.")
    errors = "Live faces rejected, and attacks of each type accepted, at the threshold."
    if any(len(scores.attack_masks) > MOST_TYPES for scores, _ in panels.values()):
        errors += f" Only the {MOST_TYPES} worst types are shown."
    yield Chart(f"{prefix}errors", score_figures.errors_figure(panels), errors)


def tsne_charts(runs: Mapping[str, SavedRun], prefix: str = "") -> Blocks:
    maps = {title: found for title, run in runs.items() if (found := tsne.embedding_map(run))}
    yield from (
        f"{title or 'This run'} has no t-SNE: its folder holds fewer than {tsne.FEWEST_VIDEOS} "
        "distinct embeddings, or some that are not finite."
        for title in runs
        if title not in maps
    )
    caption = (
        "t-SNE of the features that the score is read from, for a balanced sample of files. "
        "Neighbours are meaningful; the sizes of clusters and the gaps between them are not."
    )
    if maps:
        yield Chart(f"{prefix}tsne", tsne.tsne_figure(maps), caption)


def face_charts(run: SavedRun, trust: Collection[str], prefix: str = "") -> list[Chart]:
    from lightning_fas.reporting.panels import run_panels  # Imports torch, and reads the data.

    panels = run_panels(run.folder, trust).items()
    return [Chart(f"{prefix}faces-{title}", figure, title) for title, figure in panels]


DEV_NOTICE = (
    "No target was scored. These figures are of the dev set, which chose the weights and the "
    "threshold, so they flatter the model."
)


def run_page(run: SavedRun, faces: bool, trust: Collection[str]) -> Page:
    result, figures = run.result, run_tables.figures_of(run)
    stages = result["stages"]
    panels = {run.title(split): (file.scores, run.threshold) for split, file in run.files.items()}
    data = [run_tables.split_table(run), run_tables.unusable_table(run)]
    sections = [
        Section("Result", [run_tables.rates_table(run)]),
        Section("Scores", list(score_charts(panels, same_model=True))),
        Section("Mistakes", [run_tables.mistakes_table(run)]),
        *([Section("Faces", face_charts(run, trust))] if faces else []),
        Section("Embeddings", list(tsne_charts({"": run}))),
        *([Section("Training", list(_training_charts(stages)))] if stages else []),
        *([Section("Observed target", _observed_blocks(run))] if result.get(OBSERVED) else []),
        Section("Data and versions", [*data, run_tables.provenance_note(run)]),
    ]
    on_dev = run.split == DEV
    shown = ("dev_eer", "auc") if on_dev else ("hter", "target_eer", "auc")
    return Page(
        title=f"{result['recipe']} on {'its dev set' if on_dev else result['target']}",
        subtitle=f"Trained on {', '.join(result['sources'])}, with seed {result['seed']}.",
        notices=[DEV_NOTICE] if on_dev else [],
        sections=sections,
        headline={
            RATES[k]: f"{percent(figures[k])} %" for k in shown if not is_missing(figures[k])
        },
    )


def _observed_blocks(run: SavedRun) -> list[Table | Chart]:
    observed, (*_, stage) = run.result[OBSERVED], run.result["stages"].values()
    caption = "The target's EER at each validation. It had no part in choosing the weights."
    chart = Chart(OBSERVED, history.observed_figure(observed, stage), caption)
    return [run_tables.observed_table(observed), chart]


def _training_charts(stages: history.Stages) -> Iterator[Chart]:
    caption = "Loss by epoch. The weights with the least dev loss are kept."
    yield Chart("training", history.training_figure(stages), caption)
    for name, stage in stages.items():
        prefix = f"{name}-" if len(stages) > 1 else ""
        if len(history.terms(stage, "train/")) > 1:
            figure = history.terms_figure(stage, "train/", "Weighted loss", log=True)
            yield Chart(f"{prefix}losses", figure, "The terms of the training loss.")
        groups = {
            key.partition("/")[0] for epoch in stage["history"] for key in epoch if "/" in key
        }
        for group in sorted(groups - {"train", "dev"}):
            figure = history.terms_figure(stage, f"{group}/", style.plain(group.capitalize()))
            yield Chart(prefix + group, figure, f"The model's {group} values during training.")


MOST_DETAILED = 12
"""The most rows that a table may have for each to get the slow figures."""


def grid_page(grid: SavedGrid, faces: bool, trust: Collection[str]) -> Page:
    detailed = len(grid.cells) <= MOST_DETAILED
    if faces and not detailed:
        raise InputError(f"{grid.folder} has too many cells for --faces. Name one run's folder.")
    rows = cell_rows(grid)
    paired = [paired_table(difference_rows(grid), grid)] if grid.baseline else []
    details, *paired = grid.tables or [results_table(rows), *paired]
    folded = Section("Every figure, with intervals", [details])
    sections = [
        Section("Results", [*comparison_tables(rows), *paired, folded]),
        Section("Overview", list(_overview(grid, rows, detailed))),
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


def _overview(grid: SavedGrid, rows: Sequence[Row], detailed: bool) -> Blocks:
    caption = "Mean over seeds. Where HTER is far above EER, the threshold transfers badly."
    yield Chart("overview", comparison.errors_by_cell(grid, rows), caption)
    if comparison.rocs_are_legible(grid):
        caption = f"ROC by cell, with the AUC of the seed that is drawn. {CORNER} {MARKED}"
        yield Chart("roc", comparison.rocs_by_cell(grid), caption)
    more = "every figure of one run" if detailed else "a run's t-SNE and training curves"
    note = f"Curves and lists show each cell's first finished seed. For {more}, use its folder: "
    yield note + "python -m lightning_fas report RUN_DIR"


def _recipe_charts(cells: Sequence[SavedCell], prefix: str, detailed: bool) -> Blocks:
    if not (runs := {cell_title(cell): cell.runs[0] for cell in cells if cell.runs}):
        return
    panels = {name: (run.scored.scores, run.threshold) for name, run in runs.items()}
    yield from score_charts(panels, prefix)
    if detailed:
        yield from tsne_charts(runs, prefix)
        stages = {name: run.result["stages"] for name, run in runs.items()}
        if any(stages.values()):
            yield Chart(f"{prefix}training", history.dev_loss_figure(stages), "Dev loss by epoch.")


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
    return Section(f"{cell_title(cell)}: {content}", blocks)


def _seeds_table(grid: SavedGrid, cell: SavedCell) -> Table:
    rows = [
        [run.folder.relative_to(grid.folder).as_posix()]
        + [percent(run.result[key]) for key in ("hter", "target_eer", "auc")]
        for run in cell.runs
    ]
    return Table(["Run folder", "HTER", "Target EER", "AUC"], rows)
