"""A grid's recipes side by side, with a panel for each cell."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from lightning_fas.evaluation.summary import is_missing, percent
from lightning_fas.protocols.rows import Row, cell_title
from lightning_fas.reporting.figures import style
from lightning_fas.reporting.figures.scores import (
    ATTACKS_ACCEPTED,
    LIVE_ACCEPTED,
    Curve,
    add_curves_legend,
    draw_roc,
)
from lightning_fas.runs.saved import SavedCell, SavedGrid

HTER, EER = "HTER at the model's threshold", "EER at the target's own threshold"
MOST_CURVES, MOST_INSIDE = 14, 3


def errors_by_cell(grid: SavedGrid, rows: Sequence[Row]) -> Figure:
    figure = style.new_figure(style.PAGE, _errors_height(grid))
    _draw_errors(figure, grid, rows)
    return figure


def rocs_by_cell(grid: SavedGrid) -> Figure:
    figure = style.new_figure(style.PAGE, _rocs_height(grid))
    _draw_rocs(figure, grid)
    return figure


def rocs_are_legible(grid: SavedGrid) -> bool:
    """Whether there are curves, and few enough in a panel for each to be told from the others."""
    return len(grid.recipes) <= MOST_CURVES and any(map(has_curve, grid.cells))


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


def _names_beside(grid: SavedGrid) -> bool:
    """Whether a ROC panel's legend is too long to stand inside it."""
    return len(grid.recipes) > MOST_INSIDE


def _rocs_height(grid: SavedGrid) -> float:
    if _names_beside(grid):
        panel = max(2.1, 0.5 + 0.14 * len(grid.recipes))
        return 0.5 + panel * style.rows_for(len(grid.cell_names), 2)
    legend_rows = style.rows_for(len(grid.recipes) + 1, 2)
    return 0.3 + 0.18 * legend_rows + 1.75 * style.rows_for(len(grid.cell_names))


def _cell_panels(
    figure: Figure | SubFigure, grid: SavedGrid, columns: int = style.PANELS_PER_ROW
) -> dict[str, Axes]:
    titles = {cell.name: cell_title(cell) for cell in grid.cells}
    panels = dict(zip(titles, style.add_panels(figure, len(titles), columns), strict=True))
    for name, axes in panels.items():
        axes.set_title(style.plain(titles[name], 20))
    return panels


def _draw_errors(figure: Figure | SubFigure, grid: SavedGrid, rows: Sequence[Row]) -> None:
    panels, recipes = _cell_panels(figure, grid), grid.recipes
    for row in rows:
        _draw_cell(panels[row["cell"]], row, recipes.index(row["recipe"]))
    right = max(10, *(axes.dataLim.x1 for axes in panels.values()))
    for number, axes in enumerate(panels.values()):
        axes.tick_params(labelleft=number % style.PANELS_PER_ROW == 0)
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
        label = style.plain(cell.recipe)
        curves[cell.name].append(Curve(label, run.scored.scores, run.threshold, number))
    beside = _names_beside(grid)
    for name, axes in _cell_panels(figure, grid, 2 if beside else style.PANELS_PER_ROW).items():
        draw_roc(axes, curves[name])
        if curves[name]:
            _add_aucs(axes, curves[name], beside)
    figure.supxlabel(ATTACKS_ACCEPTED)
    figure.supylabel(LIVE_ACCEPTED)
    add_curves_legend(figure, names=not beside)


def _add_aucs(axes: Axes, curves: Sequence[Curve], beside: bool) -> None:
    labels = [percent(curve.scores.auc) + f"  {curve.label}" * beside for curve in curves]
    look: dict[str, Any] = {"fontsize": 7, "title_fontsize": 7, "labelspacing": 0.3}
    if beside:
        look |= {"loc": "center left", "bbox_to_anchor": (1, 0.5), "alignment": "left"}
    else:
        look |= {"loc": "lower right", "frameon": True, "edgecolor": "none", "borderpad": 0.1}
        look |= {"handlelength": 2.2, "handletextpad": 0.4, "borderaxespad": 0.2}
    axes.legend(axes.lines, labels, title="AUC (%)", **look)
