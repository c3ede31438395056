"""The lines that fit, test and validate end with."""

import math
from pathlib import Path

import pytest
from scipy.stats import binomtest

from lightning_fas.evaluation.intervals import error_intervals, intervals
from lightning_fas.evaluation.score_files import ScoreFile
from lightning_fas.reporting.outcome import describe_outcome
from lightning_fas.runs.saved import SavedRun


def saved_run(folder, live, attacks, suffix="mp4", subjects=1, split="test"):
    rows = [
        {
            "claimed_id": f"s{k % subjects}",
            "test_label": f"{k}.{suffix}",
            "is_bonafide": k < len(live),
            "attack_type": "" if k < len(live) else ("print", "replay")[k % 2],
            "score": score,
        }
        for k, score in enumerate([*live, *attacks])
    ]
    ScoreFile(rows).write(folder / f"scores-{split}.csv")
    result = {"threshold": 0.0, "simulated": False, "target": "lobby", "sources": ["office"]}
    return SavedRun(folder, result | {"scored_split": split, "scored_videos": "some"})


def outcome(*args, **options):
    return describe_outcome(saved_run(*args, **options), Path("my runs/model.ckpt"))


def test_errors_are_counts_rates_and_intervals(tmp_path):
    lines = outcome(tmp_path, [2.0] * 9 + [math.nan], [1.0] + [-1.0] * 19).splitlines()
    assert lines[:5] == [
        "Errors on lobby, at the model's threshold of 0.000:",
        "  Attacks accepted: 1 of 20 (5.0%, 95% interval 0.9% to 23.6%)",
        "  Live videos rejected: 1 of 10 (10.0%, 95% interval 1.8% to 40.4%)",
        "  HTER, the mean of these two rates: 7.5% (95% interval 2.9% to 25.3%)",
        "  Worst attack type, print: 1 of 10 (10.0%)",
    ]
    assert "too narrow" in lines[5] and lines[6].endswith("not accepted: 1 live, 0 attack.")
    assert len(lines) == 9 and lines[-1].endswith("predict --ckpt_path 'my runs/model.ckpt' FILE")


@pytest.mark.parametrize(
    ("live", "attacks", "split", "advice"),
    [
        ([3.0, 4.0], [1.0, 2.0], "test", "calibrate --ckpt_path"),
        ([-1.0, 1.0], [-2.0, 2.0], "test", "--data.sources, and fit again"),
        ([1.0, 2.0], [-1.0, -2.0], "dev", "test --ckpt_path"),
        ([1.0, -1.0], [], "test", "predict --ckpt_path"),
        ([math.nan], [1.0], "test", "predict --ckpt_path"),
    ],
)
def test_the_next_step_fits_the_errors(tmp_path, live, attacks, split, advice):
    text = outcome(tmp_path, live, attacks, suffix="JPG", split=split)
    assert advice in text and "Live images" in text and "video" not in text and "nan" not in text


def test_intervals_are_by_subject_where_there_are_enough_and_else_wilsons(tmp_path):
    scores = [1.0] * 17 + [-1.0] * 3, [1.0] * 4 + [-1.0] * 36
    few, many = (saved_run(tmp_path, *scores, subjects=count).scored for count in (2, 10))
    wilson = binomtest(4, 40).proportion_ci(method="wilson")
    assert error_intervals(few, 0)["far"] == pytest.approx(tuple(wilson), abs=1e-4)
    bounds = error_intervals(many, 0)
    assert bounds["hter"] == intervals([(many, 0)])["hter"]
    assert bounds["far"][0] < 0.1 < bounds["far"][1]
