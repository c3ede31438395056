"""A grid's recipes side by side, with a panel for each cell."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from lightning_fas.evaluation.summary import is_missing
from lightning_fas.protocols.rows import Row
from lightning_fas.reporting.figures import style
from lightning_fas.reporting.figures.scores import ATTACKS_ACCEPTED, LIVE_ACCEPTED, Curve, draw_roc
from lightning_fas.runs.saved import SavedCell, SavedGrid

HTER, EER = "HTER at the model's threshold", "EER at the target's own threshold"


def errors_by_cell(grid: SavedGrid, rows: Sequence[Row]) -> Figure:
    figure = style.new_figure(style.PAGE, _errors_height(grid))
    _draw_errors(figure, grid, rows)
    return figure


def rocs_by_cell(grid: SavedGrid) -> Figure:
    figure = style.new_figure(style.PAGE, _rocs_height(grid))
    _draw_rocs(figure, grid)
    return figure


def rocs_are_legible(grid: SavedGrid) -> bool:
    """Whether there are curves, and few enough in a panel for each to have its own colour."""
    return len(grid.recipes) <= len(style.PALETTE) and any(map(has_curve, grid.cells))


def has_curve(cell: SavedCell) -> bool:
    return bool(cell.runs) and cell.runs[0].scored.scores.has_both_classes


def overview(grid: SavedGrid, rows: Sequence[Row]) -> Figure:
    """Both comparisons in one figure."""
    if not rocs_are_legible(grid):
        return errors_by_cell(grid, rows)
    heights = [_errors_height(grid), _rocs_height(grid)]
    figure = style.new_figure(style.PAGE, sum(heights))
    top, bottom = figure.subfigures(2, height_ratios=heights, squeeze=False).flat
    _draw_errors(top, grid, rows)
    _draw_rocs(bottom, grid)
    return figure


def _errors_height(grid: SavedGrid) -> float:
    return 0.55 + (0.5 + 0.26 * len(grid.recipes)) * style.rows_for(len(grid.cell_names))


def _rocs_height(grid: SavedGrid) -> float:
    legend_rows = style.rows_for(len(grid.recipes), 2)
    return 0.35 + 0.18 * legend_rows + 1.75 * style.rows_for(len(grid.cell_names))


def _cell_panels(figure: Figure | SubFigure, grid: SavedGrid) -> dict[str, Axes]:
    panels = dict(zip(grid.cell_names, style.add_panels(figure, len(grid.cell_names)), strict=True))
    for number, (name, axes) in enumerate(panels.items()):
        axes.set_title(style.plain(name, 20))
        axes.tick_params(labelleft=number % style.PANELS_PER_ROW == 0)
    return panels


def _draw_errors(figure: Figure | SubFigure, grid: SavedGrid, rows: Sequence[Row]) -> None:
    panels, recipes = _cell_panels(figure, grid), grid.recipes
    for row in rows:
        _draw_cell(panels[row["cell"]], row, recipes.index(row["recipe"]))
    right = max(10, *(axes.dataLim.x1 for axes in panels.values()))
    for axes in panels.values():
        axes.set_yticks(range(len(recipes)), [style.plain(name) for name in recipes])
        axes.set(xlim=(-0.05 * right, 1.05 * right), ylim=(len(recipes) - 0.5, -0.5))
        axes.grid(axis="x")
    figure.supxlabel("Error on the target (%), with 95% intervals")
    style.add_legend(figure)


def _draw_cell(axes: Axes, row: Row, place: int) -> None:
    if not _percents(row, ["hter"]):
        text = "no HTER" if row["status"] == "ok" else "failed"
        across = axes.get_yaxis_transform()
        axes.text(0.5, place, text, transform=across, ha="center", va="center", color=style.GREY)
        return
    for number, (key, label) in enumerate({"hter": HTER, "target_eer": EER}.items()):
        height = place + 0.32 * (number - 0.5)
        colour, marker = (style.BLACK, "o") if key == "hter" else (style.ORANGE, "D")
        bounds = _percents(row, [f"{key}_low", f"{key}_high"])
        axes.plot(bounds, [height] * len(bounds), color=colour, linewidth=1)
        axes.plot(_percents(row, [key]), [height], marker, color=colour, ms=4, label=label)


def _percents(row: Row, columns: Sequence[str]) -> list[float]:
    return [100 * row[name] for name in columns if not is_missing(row.get(name))]


def _draw_rocs(figure: Figure | SubFigure, grid: SavedGrid) -> None:
    curves: dict[str, list[Curve]] = {name: [] for name in grid.cell_names}
    for cell in filter(has_curve, grid.cells):
        run, number = cell.runs[0], grid.recipes.index(cell.recipe)
        curves[cell.name].append(Curve(cell.recipe, run.scored.scores, run.threshold, number))
    for name, axes in _cell_panels(figure, grid).items():
        draw_roc(axes, curves[name])
    figure.supxlabel(ATTACKS_ACCEPTED)
    figure.supylabel(LIVE_ACCEPTED)
    style.add_legend(figure)
