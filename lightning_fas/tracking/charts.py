"""What W&B is told of a finished run and of a grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from lightning_fas.evaluation.metrics import Scores
from lightning_fas.evaluation.summary import RATES
from lightning_fas.evaluation.tables import Table
from lightning_fas.tracking.session import import_wandb

MAX_POINTS = 500
BINS = 30

CHARTS = {
    "test/roc": ("ROC", "wandb/line/v0", {"x": "attacks accepted", "y": "live accepted"}),
    "test/det": (
        "DET, in normal deviates",
        "wandb/line/v0",
        {"x": "attacks accepted", "y": "live rejected"},
    ),
    "test/live_scores": ("Live scores", "wandb/line/v0", {"x": "score", "y": "videos"}),
    "test/attack_scores": ("Attack scores", "wandb/line/v0", {"x": "score", "y": "videos"}),
    "test/errors": ("Errors by type", "wandb/bar/v0", {"label": "type", "value": "error rate"}),
}
"""Each chart's title, W&B preset and fields. W&B stores its data under `<key>_table`."""


def log_result(run: Any, result: Mapping[str, Any], test: Scores | None) -> None:
    figures = {f"test/{key}": result[key] for key in ("threshold", *RATES)}
    for name, part in result.get("base_models", {}).items():
        figures |= {f"{name}/test/{key}": part[key] for key in ("hter", "target_eer", "auc")}
    run.summary.update({key: value for key, value in figures.items() if value is not None})
    if test is not None and test.has_both_classes:
        errors = {"live": result["bpcer"], **result["apcer_by_type"]}
        points = _curves(test) | {"test/errors": list(errors.items())}
        run.log({key: _chart(key, rows, result["simulated"]) for key, rows in points.items()})


def log_faces(run: Any, pictures: Sequence[tuple[np.ndarray, str]]) -> None:
    """Log uint8 RGB pictures with their captions."""
    image = import_wandb().Image
    run.log({"test/mistakes": [image(pixels, caption=caption) for pixels, caption in pictures]})


def log_table(run: Any, key: str, table: Table) -> None:
    run.log({key: import_wandb().Table(list(table.header), list(map(list, table.rows)))})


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
