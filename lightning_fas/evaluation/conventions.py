"""How papers report a training run: by its best epoch on the target, or by its last ten.

Both take the target's own equal-error threshold, and the first also lets the target choose the
weights. They serve to compare with published tables, and flatter a model.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lightning_fas.evaluation.metrics import Scores

OBSERVED = "observed"
"""The key of these figures in result.json."""
CONVENTIONS = {"best_epoch": "Best epoch on the target", "last_ten": "Mean of the last ten"}
FIGURES = {"eer": "EER", "auc": "AUC", "tpr_at_fpr_5": "TPR at FPR 5%"}
LAST = 10
CAUTION = (
    "These are the literature's conventions, at the target's own equal-error threshold. They "
    "compare with published HTERs, and are no estimate of the error on new data."
)


def target_figures(target: Scores) -> dict[str, float]:
    return {"eer": target.eer, "auc": target.auc, "tpr_at_fpr_5": target.tpr_at_fpr(0.05)}


def conventional_figures(history: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    """Both conventions, from each validation's `step` and `target_figures`.

    The best has the least EER; on a tie the most AUC, and then the earliest step.
    """
    if not history:
        return {}
    best = min(history, key=lambda each: (np.nan_to_num(each["eer"], nan=np.inf), -each["auc"]))
    recent = history[-LAST:]
    last: dict[str, float] = {"validations": len(recent)}
    for name in FIGURES:
        values = [each[name] for each in recent]
        last[name] = float(np.mean(values))
        last[f"{name}_std"] = float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
    return {"best_epoch": dict(best), "last_ten": last, "history": list(history)}


def flat_figures(result: Mapping[str, Any]) -> dict[str, Any]:
    """A result's figures as `best_epoch_eer` and so on; none if its target was not observed."""
    observed = result.get(OBSERVED)
    return {f"{c}_{n}": observed[c][n] for c in CONVENTIONS for n in FIGURES} if observed else {}
