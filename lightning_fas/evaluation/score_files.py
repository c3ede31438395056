"""Score files in bob's format, with one row for each video, and the worst mistakes in them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from data_modules.errors import InputError
from data_modules.storage.csv_files import Row, format_rows, read_rows
from data_modules.storage.files import write_text
from data_modules.storage.spelling import folded, usual_spellings
from lightning_fas.evaluation.metrics import Scores, counts

COLUMNS = ("claimed_id", "test_label", "is_bonafide", "attack_type", "score")
OUR_COLUMNS = ("dataset", "reason", "simulated")
KNOWN = {*COLUMNS, *OUR_COLUMNS, "video_key"}
NAME_COLUMNS = ("video_key", "test_label", "path", "filename")
NO_SCORE = ("", "NA", "N/A", "#N/A")
"""How pandas, R and spreadsheets save NaN."""


@dataclass(frozen=True)
class ScoreFile:
    """Rows by column name. `score` is a float, `is_bonafide` a bool, and the rest is text."""

    rows: Sequence[dict[str, Any]]

    @cached_property
    def scores(self) -> Scores:
        return Scores(
            np.array([row["score"] for row in self.rows], dtype=float),
            np.array([row["is_bonafide"] for row in self.rows], dtype=bool),
            self.column("attack_type"),
        )

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*COLUMNS, *(name for row in self.rows for name in row)]))

    @property
    def simulated(self) -> bool:
        return any(str(row.get("simulated")).lower() == "true" for row in self.rows)

    def column(self, name: str) -> np.ndarray:
        return np.array([row.get(name, "") for row in self.rows], dtype=str)

    def write(self, path: Path) -> None:
        write_text(path, format_rows(self.columns, self.rows))


def read_scores(path: Path) -> ScoreFile:
    """Read anyone's score file. Rows that share a `video_key` are frames, and are averaged."""
    rows = []
    frames: dict[str, list[dict[str, Any]]] = defaultdict(list)
    lines = read_rows(path, required=("is_bonafide", "score"), known=KNOWN, numeric=["score"])
    types = usual_spellings((row["attack_type"] for row in lines), folded)
    for row in lines:
        cells: dict[str, Any] = row.cells
        cells.update(score=_score(row), is_bonafide=row.truth("is_bonafide"))
        if row["attack_type"]:
            cells["attack_type"] = types[row["attack_type"]]
        if key := row["video_key"]:
            if frames[key] and frames[key][0]["is_bonafide"] != cells["is_bonafide"]:
                raise row.error(f"video '{key}' has both live and attack frames.")
            frames[key].append(cells)
        else:
            rows.append(cells)
    for video in frames.values():
        scored = [frame["score"] for frame in video if not math.isnan(frame["score"])]
        rows.append(video[0] | {"score": fmean(scored) if scored else math.nan})
    if not rows:
        raise InputError(f"{path} holds no scores.")
    return ScoreFile(rows)


def refuse_shared_videos(dev: ScoreFile, test: ScoreFile) -> None:
    """A threshold flatters the videos that set it, so the two files must not share any."""
    filled = {name for name in dev.columns if any(dev.column(name)) and any(test.column(name))}
    if column := next((name for name in NAME_COLUMNS if name in filled), None):
        keys = [column, "is_bonafide", *filled & {"dataset", "claimed_id"}]
        a, b = ({tuple(map(r.get, keys)): r["score"] for r in file.rows} for file in (dev, test))
        shared = [key for key in a if key in b and key[0]]
        # Labels such as 1, 2, 3 may start again in each set, so they need equal scores too.
        is_file = any(set("./") & set(str(key[0])) for key in shared)
        if is_file or (shared and _equal([a[key] for key in shared], [b[key] for key in shared])):
            raise InputError(
                f"The dev and test files share {len(shared)} video(s), such as '{shared[0][0]}'. "
                "Give the scores of different videos, or a dataset column if these do differ."
            )
    elif _same_scores(dev, test):
        raise InputError(
            "The dev and test files hold the same scores. Give those of different videos."
        )


def _same_scores(dev: ScoreFile, test: ScoreFile) -> bool:
    """In any order. Two scores in files of different layouts may agree by chance."""
    a, b = dev.scores, test.scores
    alike = _equal(a.live, b.live) and _equal(a.attacks, b.attacks) and counts(a) == counts(b)
    return alike and (len(a.values) > 2 or dev.columns == test.columns)


def _equal(a: Any, b: Any) -> bool:
    """Up to the rounding of a spreadsheet."""
    return len(a) == len(b) and np.allclose(a, b, equal_nan=True)


def _score(row: Row) -> float:
    score = math.nan if row["score"].upper() in NO_SCORE else row.number("score")
    if math.isinf(score):
        raise row.error("the score is infinite. Write a number, or nan for no score.")
    return score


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
