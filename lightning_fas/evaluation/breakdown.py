"""Error rates for each value of a column, all at the one threshold."""

from typing import Any

import numpy as np

from data_modules.catalog.records import LABELS
from data_modules.errors import InputError
from data_modules.storage.csv_files import column_key
from lightning_fas.evaluation.metrics import Scores, counts, rates
from lightning_fas.evaluation.score_files import ScoreFile
from lightning_fas.evaluation.summary import percent
from lightning_fas.evaluation.tables import Table


def break_down(file: ScoreFile, column: str, threshold: float) -> dict[str, dict[str, Any]]:
    """Rates and counts by value. `column` is the name in the manifest or in the score file."""
    names = {column_key(name): name for name in file.columns}
    names = {"subject": "claimed_id", **names}
    key = column_key(column)
    if (name := names.get(f"manifest_{key}", names.get(key))) is None:
        raise InputError(f"The scores have no column '{column}', only {', '.join(file.columns)}.")
    values, groups = np.unique(file.column(name), return_inverse=True)
    members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
    whole, types = file.scores, file.column("attack_type")
    parts = (Scores(whole.values[m], whole.is_live[m], types[m]) for m in members)
    return {
        str(value): rates(part, threshold) | counts(part)
        for value, part in zip(values, parts, strict=True)
    }


def breakdown_table(column: str, groups: dict[str, dict[str, Any]]) -> Table:
    shown = ("bpcer", "apcer", "hter", "auc", "bpnrr", "apnrr")
    rows = [
        [
            value or "(empty)",
            *(str(figures[f"scored_{label}"] + figures[f"unscored_{label}"]) for label in LABELS),
            *(percent(figures[key]) for key in shown),
        ]
        for value, figures in groups.items()
    ]
    return Table([column, "Live", "Attacks", *map(str.upper, shown)], rows)
