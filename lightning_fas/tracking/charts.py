"""Logging a finished run or grid to W&B, and a saved workspace with panels for what is logged."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtri

from data_modules.errors import InputError
from lightning_fas.evaluation.conventions import OBSERVED, flat_figures
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.evaluation.summary import RATES
from lightning_fas.evaluation.tables import Table
from lightning_fas.tracking import session
from lightning_fas.tracking.session import WandbSettings, import_wandb

MAX_POINTS = 500
BINS = 30

LINE, BAR = "wandb/line/v0", "wandb/bar/v0"
CHARTS = {
    "test/roc": ("ROC", LINE, {"x": "attacks accepted", "y": "live accepted"}),
    "test/det": ("DET, in normal deviates", LINE, {"x": "attacks accepted", "y": "live rejected"}),
    "test/live_scores": ("Live scores", LINE, {"x": "score", "y": "videos"}),
    "test/attack_scores": ("Attack scores", LINE, {"x": "score", "y": "videos"}),
    "test/errors": ("Errors by type", BAR, {"label": "type", "value": "error rate"}),
}
"""Each chart's title, W&B preset and fields. W&B stores its data under `<key>_table`."""


def log_result(run: Any, result: Mapping[str, Any], test: Scores | None) -> None:
    figures = {f"test/{key}": result[key] for key in ("threshold", *RATES)}
    for name, part in result.get("base_models", {}).items():
        figures |= {f"{name}/test/{key}": part[key] for key in ("hter", "target_eer", "auc")}
    figures |= {f"{OBSERVED}/{key}": value for key, value in flat_figures(result).items()}
    run.summary.update({key: value for key, value in figures.items() if value is not None})
    if test is not None and test.has_both_classes:
        errors = {"live": result["bpcer"], **result["apcer_by_type"]}
        points = _curves(test) | {"test/errors": list(errors.items())}
        run.log({key: _chart(key, rows, result["simulated"]) for key, rows in points.items()})


def log_faces(run: Any, pictures: Sequence[tuple[np.ndarray, str]]) -> None:
    """Log uint8 RGB pictures with their captions."""
    image = import_wandb().Image
    run.log({"test/mistakes": [image(pixels, caption=caption) for pixels, caption in pictures]})


def mirror_tables(
    tables: Mapping[str, Sequence[Table]], settings: WandbSettings, folder: Path
) -> None:
    """Log a grid's tables as one more W&B run in the group of the grid's runs."""

    def log_tables(run: Any) -> None:
        for key, name in {"grid/table": "details", "grid/differences": "differences"}.items():
            for table in tables.get(name, ()):
                rows = list(map(list, table.rows))
                run.log({key: import_wandb().Table(list(table.header), rows)})

    labels = {"grid": settings.group, "recipe": "table"}
    with session.open_session(settings, folder, f"{settings.group} table", "table", labels) as own:
        own.attempt(log_tables)


def _curves(test: Scores) -> dict[str, Any]:
    step = -(-len(test.candidates) // MAX_POINTS)
    thresholds = np.append(test.candidates[:-1:step], test.candidates[-1])[::-1]
    far, frr = test.far(thresholds), test.frr(thresholds)
    edges = np.histogram_bin_edges(test.values[test.scored], BINS)
    centres = (edges[:-1] + edges[1:]) / 2
    curves = {
        "test/roc": (far, 1 - frr),
        "test/det": ndtri(np.clip([far, frr], 1e-4, 1 - 1e-4)),
        "test/live_scores": (centres, np.histogram(test.live, edges)[0]),
        "test/attack_scores": (centres, np.histogram(test.attacks, edges)[0]),
    }
    return {key: np.column_stack(columns).tolist() for key, columns in curves.items()}


def _chart(key: str, rows: Sequence[Any], simulated: bool) -> Any:
    wandb = import_wandb()
    title, preset, fields = CHARTS[key]
    table = wandb.Table(list(fields.values()), list(map(list, rows)))
    return wandb.plot_table(preset, table, fields, {"title": title + " (simulated)" * simulated})


CURVES = {
    "Training loss": "train/loss",
    "Its terms": "train/(?!loss|samples).+",
    "Dev loss": "dev/loss",
    "Dev EER": "dev/eer",
    "Dev AUC": "dev/auc",
    "Target EER, if observed": f"{OBSERVED}/eer",
    "Samples a second": session.THROUGHPUT,
}
"""Patterns of keys, so that the panels fit any method."""
METHODS_OWN = f"^(?!train/|dev/|test/|trainer/|grid/|{OBSERVED}/)[^/]+/[^/]+$"


def build_workspace(entity: str, project: str) -> Any:
    import_wandb()
    try:
        from wandb_workspaces import workspaces
        from wandb_workspaces.reports import v2 as panels
    except ImportError as error:
        raise InputError("The dashboard needs: pip install wandb-workspaces") from error

    def lines(title: str, pattern: str) -> Any:
        return panels.LinePlot(title=title, x=session.STEP, metric_regex=pattern)

    rates = ("hter", "target_eer", "auc", "acer")
    sections: dict[str, list[Any]] = {
        "Results": [panels.BarPlot(title=rate, metrics=[f"test/{rate}"]) for rate in rates],
        "Target": [
            panels.CustomChart(
                query={"summaryTable": {"tableKey": f"{key}_table"}},
                chart_name=preset,
                chart_fields=fields,
                chart_strings={"title": title},
            )
            for key, (title, preset, fields) in CHARTS.items()
        ],
        "Grid": [panels.WeavePanelSummaryTable(table_name="grid/table")],
        "Training": [
            *(lines(title, f"^{key}$") for title, key in CURVES.items()),
            lines("The method's own figures", METHODS_OWN),
        ],
        "Stages": [lines(title, f"^.+/{key}$") for title, key in CURVES.items()],
    }
    groups: list[Any] = [workspaces.Config(key) for key in ("grid", "recipe", "target")]
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="Face anti-spoofing",
        sections=[workspaces.Section(name, each, is_open=True) for name, each in sections.items()],
        runset_settings=workspaces.RunsetSettings(groupby=groups),
    )


def save_workspace(settings: WandbSettings) -> str:
    """Save the workspace to the user's account, and return its address."""
    wandb = import_wandb()
    try:
        if not wandb.login(prompt=False, verify=False):
            raise InputError("The dashboard needs a W&B account. Run `wandb login` first.")
        entity = settings.entity or wandb.Api(timeout=20).default_entity
        return str(build_workspace(entity, settings.resolved_project()).save().url)
    except wandb.Error as error:
        raise InputError(f"W&B refused the dashboard: {error}") from error
