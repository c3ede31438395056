"""The videos that a model got most wrong."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lightning_fas.evaluation.score_files import ScoreFile


def worst_mistakes(file: ScoreFile, threshold: float, most: int = 8) -> list[dict[str, Any]]:
    """Up to `most` wrongly decided rows of each class, the furthest from the threshold first.

    A live video without a score is a mistake too, but has no picture, so it is not among them.
    """
    rejected = [row for row in file.rows if row["is_bonafide"] and row["score"] < threshold]
    accepted = [row for row in file.rows if not row["is_bonafide"] and row["score"] >= threshold]

    def worst_first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return sorted(rows, key=lambda row: -abs(row["score"] - threshold))

    return worst_first(worst_first(rejected)[:most] + worst_first(accepted)[:most])


def picture_of(item: Mapping[str, np.ndarray]) -> np.ndarray:
    """What shows a mistake, as (H, W, 3) uint8: the face crop, or a segment's first frame."""
    return item["crop" if "crop" in item else "first"]
