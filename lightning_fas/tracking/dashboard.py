"""A saved W&B workspace with panels for what our runs log."""

from typing import Any

from data_modules.errors import InputError
from lightning_fas.tracking.charts import CHARTS
from lightning_fas.tracking.logger import THROUGHPUT
from lightning_fas.tracking.session import STEP, WandbSettings, import_wandb

CURVES = {
    "Training loss": "train/loss",
    "Its terms": "train/(?!loss|samples).+",
    "Dev loss": "dev/loss",
    "Dev EER": "dev/eer",
    "Dev AUC": "dev/auc",
    "Samples a second": THROUGHPUT,
}
"""Patterns of keys, so that the panels fit any method."""
METHODS_OWN = "^(?!train/|dev/|test/|trainer/|grid/)[^/]+/[^/]+$"


def build_workspace(entity: str, project: str) -> Any:
    import_wandb()
    try:
        from wandb_workspaces import workspaces
        from wandb_workspaces.reports import v2 as panels
    except ImportError as error:
        raise InputError("The dashboard needs: pip install wandb-workspaces") from error

    def lines(title: str, pattern: str) -> Any:
        return panels.LinePlot(title=title, x=STEP, metric_regex=pattern)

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
