import json
import math
import shutil
import warnings

import numpy as np
import pytest

from lightning_fas.evaluation.metrics import Scores, balanced_cross_entropy, summarise
from lightning_fas.evaluation.score_files import ScoreFile
from lightning_fas.evaluation.summary import RATES

NAN = math.nan


def scores(live, **attacks):
    types = [""] * len(live) + [name for name, values in attacks.items() for _ in values]
    values = np.concatenate([live, *attacks.values()]).astype(float)
    return Scores(values, np.array(types) == "", np.array(types))


def write(path, live, attack, **columns):
    rows = [{"is_bonafide": k < len(live), "score": s} for k, s in enumerate([*live, *attack])]
    ScoreFile([row | {c: v[k] for c, v in columns.items()} for k, row in enumerate(rows)]).write(
        path
    )
    return path


@pytest.mark.parametrize("seed", range(25))
def test_threshold_and_auc_agree_with_counting(seed):
    chance = np.random.default_rng(seed)
    live, attack = (chance.integers(low, low + 8, chance.integers(1, 15)) for low in (3, 0))
    distinct = sorted({*live, *attack})
    candidates = [distinct[0]] + [(a + b) / 2 for a, b in zip(distinct, distinct[1:], strict=False)]  # noqa: RUF007

    def gap(threshold):
        return round(abs(np.mean(attack >= threshold) - np.mean(live < threshold)), 12)

    both = scores(live, print=attack)
    assert both.eer_threshold == min(reversed(candidates), key=gap)
    assert both.auc == pytest.approx(
        np.mean([(a > b) + (a == b) / 2 for a in live for b in attack])
    )
    for limit in (0.1, 0.25, 0.5):
        threshold = both.apcer_threshold(limit)
        if len(attack) < 1 / limit:
            assert math.isnan(threshold)
            continue
        assert np.mean(attack >= threshold) <= limit
        assert all(np.mean(attack >= c) > limit for c in candidates if c < threshold)


def test_separable_but_shifted_scores_have_no_eer_and_half_hter():
    dev, test = scores([1, 2], print=[-1, -2]), scores([101, 102], print=[99, 98])
    figures = summarise(dev, test, dev.eer_threshold)
    assert (figures["threshold"], figures["target_eer"], figures["hter"], figures["auc"]) == (
        0,
        0,
        0.5,
        1,
    )


def test_apcer_is_the_worst_type_and_a_score_at_the_threshold_is_accepted():
    test = scores([0, 1, 1, -1], print=[-1] * 10, replay=[0] * 4 + [-1] * 6)
    figures = summarise(test, test, 0)
    assert figures["apcer_by_type"] == {"print": 0, "replay": 0.4}
    assert (figures["apcer"], figures["bpcer"], figures["acer"]) == (0.4, 0.25, 0.325)
    assert figures["hter"] == (0.2 + 0.25) / 2


def test_neighbouring_floats_are_told_apart():
    assert scores([np.nextafter(1, 2)], print=[1]).eer == 0


def test_a_video_without_a_score_is_not_accepted(cli, tmp_path):
    dev = write(tmp_path / "dev.csv", [1], [-1])
    types = [""] * 4 + ["print", "mask"]
    test = write(tmp_path / "test.csv", [1, NAN, NAN, NAN], [-1, NAN], attack_type=types)
    figures = json.loads(cli("evaluate", dev, test, "--json").out)
    keys = ("bpcer", "apcer", "hter", "acer", "target_eer", "auc", "bpnrr", "apnrr")
    assert [figures[key] for key in keys] == [0.75, 0, 0.375, 0.375, 0.375, 0.25, 0.75, 0.5]
    assert [figures["scored_only"][key] for key in keys] == [0, 0, 0, 0, 0, 1, 0, 0]
    assert figures["apcer_by_type"] == {"mask": 0, "print": 0}
    assert figures["apnrr_by_type"] == {"mask": 1, "print": 0}
    done = cli("evaluate", dev, test, "--by", "attack_type")
    lines = [" ".join(line.split()) for line in done.out.splitlines()]
    assert "BPCER 75.00 %" in lines and "BPNRR, live faces without a score 75.00 %" in lines
    assert "Attacks accepted: mask 0.00 % 0 of 1; 1 without a score" in lines
    assert "| mask | 0 | 1 | – | 0.00 | – | – | – | 100.00 |" in lines
    assert "dev APCER" not in done.out and "TPR" not in done.out
    assert "too small" in done.err and "1 live and 1 attack" in done.err
    assert "swapped" not in done.err


def test_a_rate_over_no_videos_is_null(cli, tmp_path):
    dev, test = write(tmp_path / "dev.csv", [1], [-1]), write(tmp_path / "test.csv", [1, NAN], [])
    figures = json.loads(cli("evaluate", dev, test, "--json").out)
    assert figures["bpcer"] == 0.5
    assert figures["hter"] is figures["auc"] is figures["apcer"] is figures["apnrr"] is None
    assert "both live and attack" in cli("evaluate", test, dev, fails=True).err


def test_a_model_that_scores_nothing_accepts_nothing():
    figures = summarise(scores([1], print=[-1]), scores([NAN], print=[NAN]), 0)
    assert [figures[key] for key in ("bpcer", "apcer", "hter", "auc")] == [1, 0, 0.5, 0]
    assert math.isnan(figures["target_eer"])


@pytest.mark.parametrize("dev", [scores([]), scores([1]), scores([], print=range(100))])
def test_a_partial_dev_set_and_an_empty_test_set_give_nan(dev):
    with warnings.catch_warnings(action="error"):
        figures = summarise(dev, scores([]), dev.eer_threshold)
        assert all(math.isnan(figures[key]) for key in ("threshold", *RATES))
        assert math.isnan(summarise(dev, scores([1], print=[0]), 0)["bpcer_at_apcer_1"])
        assert math.isnan(balanced_cross_entropy(dev)) == (len(dev.values) == 0)


def test_unscored_dev_videos_loosen_no_threshold():
    dev = scores([*range(10, 20), *[NAN] * 90], print=[*range(1, 11), *[NAN] * 990])
    assert dev.eer_threshold == dev.scored_only.eer_threshold == 10.5
    assert dev.apcer_threshold(0.1) == 9.5
    assert dev.eer == pytest.approx(0.91 / 2)


@pytest.mark.parametrize(
    ("masks", "shown"),
    [
        ([0] * 9, []),
        ([0] * 10, [10]),
        ([0] * 99, [10, 5]),
        ([0] * 100, [10, 5, 1]),
        ([0] * 10 + [NAN] * 90, [10]),
        ([NAN] * 20, [10, 5]),
    ],
)
def test_an_apcer_point_needs_enough_dev_attacks_of_each_type(masks, shown):
    figures = summarise(scores([2], print=[0] * 100, mask=masks), scores([2, 2, 0, NAN]), 1)
    found = {percent: figures[f"bpcer_at_apcer_{percent}"] for percent in (10, 5, 1)}
    assert {p: rate for p, rate in found.items() if not math.isnan(rate)} == dict.fromkeys(
        shown, 0.5
    )


@pytest.mark.parametrize(("last", "tpr"), [(0, 0.5), (NAN, NAN)])
def test_the_tpr_at_one_percent_needs_a_hundred_scored_attacks(last, tpr):
    test = scores([2, NAN], print=[0] * 50, mask=[*[0] * 49, last])
    np.testing.assert_equal(summarise(test, test, 1)["target_tpr_at_fpr_1"], tpr)


@pytest.mark.parametrize(("sign", "warned"), [(1, False), (-1, True)])
def test_inverted_scores_get_a_warning(cli, tmp_path, sign, warned):
    live = sign * np.arange(1.0, 11)
    dev = write(tmp_path / "dev.csv", live.tolist(), (-live).tolist())
    test = write(tmp_path / "test.csv", [sign], [-sign])
    err = cli("evaluate", dev, test).err
    assert "under 0.5 on the test set: the labels may be swapped" in err if warned else not err


@pytest.mark.parametrize("columns", [{}, {"test_label": "abcd"}, {"video_key": "0123"}])
def test_one_file_twice_or_its_copy_is_refused(cli, tmp_path, columns):
    dev = write(tmp_path / "dev.csv", [1 / 3, NAN], [-1, -2], **columns)
    header, *rows = dev.read_text().replace(str(1 / 3), "0.333333333").splitlines()
    (tmp_path / "sorted.csv").write_text("\n".join([header, *rows[::-1]]).replace(",", ";"))
    for test in (dev, shutil.copy(dev, tmp_path / "copy.csv"), tmp_path / "sorted.csv"):
        assert "of different videos" in cli("evaluate", dev, test, fails=True).err


def test_files_that_share_a_video_are_refused(cli, tmp_path):
    dev = write(tmp_path / "dev.csv", [1], [-1], test_label=["a.mp4", "b.mp4"], dataset="xx")
    test = write(tmp_path / "test.csv", [2], [-2], test_label=["c.mp4", "b.mp4"])
    assert "share 1 video(s), such as 'b.mp4'" in cli("evaluate", dev, test, fails=True).err


@pytest.mark.parametrize(
    ("live", "first", "second"),
    [
        (2, {"test_label": "12"}, {}),
        (2, {"test_label": ["a.mp4", "b.mp4"], "dataset": "xx"}, {"dataset": "yy"}),
        (2, {"test_label": ["a.mp4", "b.mp4"], "claimed_id": "11"}, {"claimed_id": "22"}),
        (1, {"test_label": ["a.mp4", "b.mp4"]}, {"test_label": ["c.mp4", "d.mp4"]}),
    ],
)
def test_different_videos_may_share_names_or_scores(cli, tmp_path, live, first, second):
    dev = write(tmp_path / "dev.csv", [1], [-1], **first)
    test = write(tmp_path / "test.csv", [live], [-1], **first | second)
    assert json.loads(cli("evaluate", dev, test, "--json").out)["hter"] == 0


def test_frames_are_averaged_by_video_key(cli, tmp_path):
    dev = write(tmp_path / "dev.csv", [1], [-1])
    test = write(tmp_path / "test.csv", [3, -1, math.nan], [-3, 1], video_key="aaabb")
    figures = json.loads(cli("evaluate", dev, test, "--json").out)
    assert (figures["scored_live"], figures["scored_attack"], figures["hter"]) == (1, 1, 0)


def test_rates_break_down_by_any_column(cli, tmp_path):
    dev = write(tmp_path / "dev.csv", [1], [-1])
    test = write(tmp_path / "test.csv", [1, 1, -1], [-1, 1, -1], Camera="abbab|")
    by = json.loads(cli("evaluate", dev, test, "--by", "camera", "--json").out)["by"]["camera"]
    assert [(g["scored_live"], g["bpcer"], g["apcer"]) for g in by.values()] == [
        (1, 0, 0),
        (2, 0.5, 1),
        (0, None, 0),
    ]
    assert r"| \|" in cli("evaluate", dev, test, "--by", "camera").out
    assert "Camera" in cli("evaluate", dev, test, "--by", "age", fails=True).err


def test_real_scores_give_what_bob_gives(cli, shared):
    for name, expected in json.loads((shared / "scores" / "expected.json").read_text()).items():
        files = (shared / "scores" / name / f"scores-{split}.csv" for split in ("dev", "test"))
        figures = json.loads(cli("evaluate", *files, "--json").out)
        for found in (figures, figures | figures["scored_only"]):
            assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-12)
