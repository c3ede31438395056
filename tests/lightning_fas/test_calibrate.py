import json
import shutil

import numpy as np
import pytest

from data_modules.errors import InputError
from lightning_fas.evaluation.calibration import Target, calibrate, describe_calibration
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.inference import Detector
from lightning_fas.runs.model_file import load_model


def scores(**groups):
    names = np.array([name for name, values in groups.items() for _ in values])
    return Scores(np.concatenate(list(groups.values()), dtype=float), names == "live", names)


OVERLAPPING = scores(live=[2, 4, 6, 8, np.nan], print=[-9, -8, -7, -6], replay=[1, 3, 5, 7])


@pytest.mark.parametrize(
    ("target", "threshold", "accepted", "rejected"),
    [(Target("apcer", 0.25), 5.5, 1, 3), (Target("bpcer", 0.4), 3.5, 2, 2)],
)
def test_the_target_is_met_at_the_least_cost(target, threshold, accepted, rejected):
    record = calibrate(OVERLAPPING, target)
    assert (record["threshold"], record["unscored_live"]) == (threshold, 1)
    assert (record["apcer"], record["bpcer"]) == (accepted / 4, rejected / 5)
    assert record["accepted"]["replay"]["errors"] == accepted
    assert record["accepted"]["print"]["upper_bound"] == pytest.approx(1 - 0.05**0.25)
    assert f"{rejected} of 5" in describe_calibration(record)


@pytest.mark.parametrize("target", [Target("apcer", 0.5), Target("bpcer", 0.75)])
def test_a_video_without_a_score_is_not_accepted(target):
    record = calibrate(scores(live=[1, *[np.nan] * 3], print=[-1, -2], mask=[np.nan] * 2), target)
    keys = ("threshold", "apcer", "bpcer", "apnrr", "bpnrr")
    assert [record[key] for key in keys] == [0, 0, 0.75, 0.5, 0.75]
    assert "mask accepted 0 of 2" in " ".join(describe_calibration(record).split())


def test_a_bpcer_below_the_share_of_unscored_live_videos_is_refused():
    with pytest.raises(InputError, match=r"3 of 4 live videos have no score.* Ask for 75%"):
        calibrate(scores(live=[1, *[np.nan] * 3], print=[-1]), Target("bpcer", 0.5))


def test_unscored_attacks_earn_the_others_no_pass():
    mostly_lost = scores(live=[1, 9], print=[2, 3, 4, 5, *[np.nan] * 96])
    assert calibrate(mostly_lost, Target("apcer", 0.25))["threshold"] == 7


@pytest.mark.parametrize("metric", ["apcer", "bpcer"])
def test_separable_scores_give_the_middle_of_their_gap(metric):
    record = calibrate(scores(live=[5, 6, 7, 8], print=[-3, -2, -1, 1]), Target(metric, 0.5))
    assert record["threshold"] == 3
    assert "separable" in describe_calibration(record)


def test_tied_scores_can_only_be_rejected_together():
    record = calibrate(scores(live=[1, 1], print=[1, 1]), Target("apcer", 0.5))
    assert (record["apcer"], record["bpcer"]) == (0, 1)


def test_every_attack_type_must_support_the_rate():
    few = scores(live=range(99), print=range(100), replay=range(99))
    with pytest.raises(InputError, match=r"100 scored videos of each .* 99 replay\. Ask for 1.1%"):
        calibrate(few, Target("apcer", 0.01))
    with pytest.raises(InputError, match="100 live videos"):
        calibrate(few, Target("bpcer", 0.01))
    assert calibrate(scores(live=range(100), print=[50]), Target("bpcer", 0.01))["bpcer"] == 0


def test_rates_are_fractions_or_percentages():
    assert Target.parse("apcer", "0.7%") == Target.parse("apcer", "7e-3") == Target("apcer", 0.007)
    for text, hint in [("5", "write 5%"), ("1", "write 1%"), ("0", "above 0"), ("nan", "such as")]:
        with pytest.raises(InputError, match=hint):
            Target.parse("apcer", text)


def test_dev_scores_set_the_threshold_that_export_keeps(cli, runs, tmp_path):
    run, out = runs["multi_branch"], tmp_path / "new.ckpt"
    cli("calibrate", "--ckpt_path", run / "model.ckpt", "--bpcer", "50%", "--out", out)
    cli("export", "--ckpt_path", out, "--out", tmp_path / "new.onnx")
    expected = calibrate(read_scores(run / "scores-dev.csv").scores, Target("bpcer", 0.5))
    assert load_model(out).training_record.training["calibration"] == expected | {
        "data": "dev",
        "simulated": True,
    }
    for file in (out, tmp_path / "new.onnx"):
        assert Detector.load(file).model.threshold == expected["threshold"]


def test_new_data_sets_the_threshold_and_is_never_tested_on(cli, runs, tmp_path):
    run, first, second = runs["multi_branch"], tmp_path / "1.ckpt", tmp_path / "2.ckpt"
    options = ["--apcer", "0.5", "--data.target", "M", "--out"]
    cli("calibrate", "--ckpt_path", run / "model.ckpt", *options, first)
    expected = calibrate(read_scores(run / "scores-test.csv").scores, Target("apcer", 0.5))
    cli("test", "--ckpt_path", first, "--data.target", "I", "--run_dir", tmp_path / "I")
    result = json.loads((tmp_path / "I" / "result.json").read_text())
    assert result["threshold"] == pytest.approx(expected["threshold"], abs=1e-6)
    assert result["calibration"]["accepted"] == expected["accepted"]
    assert result["calibration"]["data"] == "msu_mfsd"
    assert "videos are also" in cli("test", "--ckpt_path", first, fails=True).err

    cli("calibrate", "--ckpt_path", first, *options, second)
    cli("calibrate", "--ckpt_path", first, "--bpcer", "0.5", "--out", second)
    assert (
        load_model(second).training_record.seen
        == load_model(run / "model.ckpt").training_record.seen
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--apcer", "0.5", "--data.target", "C"], "calibration videos are also training"),
        (["--apcer", "0.5", "--data.root", "."], "--data.target"),
        (["--apcer", "0.001"], "at least 1000"),
        (["--apcer", "0.5", "--bpcer", "0.5"], "either"),
        ([], "either"),
    ],
)
def test_a_refusal_writes_nothing(cli, runs, tmp_path, options, message):
    files = ["--ckpt_path", runs["multi_branch"] / "model.ckpt", "--out", tmp_path / "new.ckpt"]
    assert message in cli("calibrate", *files, *options, fails=True).err
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_calibration_is_replaced(cli, runs, tmp_path):
    run = shutil.copytree(runs["multi_branch"], tmp_path / "run")
    source, copy = tmp_path / "calibrated.ckpt", shutil.copy(run / "model.ckpt", tmp_path)
    cli("calibrate", "--ckpt_path", copy, "--bpcer", "0.5", "--out", source)
    for out in (source, run / "model.ckpt", run / "result.json", tmp_path / "model.ckpt"):
        before = out.read_bytes()
        call = cli("calibrate", "--ckpt_path", source, "--apcer", "0.5", "--out", out, fails=True)
        assert "would replace" in call.err
        assert out.read_bytes() == before


def test_live_videos_alone_give_the_strictest_threshold_for_a_bpcer():
    record = calibrate(scores(live=[1, 2, 4, 8, np.nan]), Target("bpcer", 0.4))
    assert (record["threshold"], record["bpcer"], record["apcer"]) == (1.5, 0.4, None)
    assert "APCER was not measured" in describe_calibration(record)
    assert calibrate(scores(live=[1, 2], print=[np.nan]), Target("bpcer", 0.5))["apcer"] is None
    with pytest.raises(InputError, match="With live videos alone, use --bpcer"):
        calibrate(scores(live=range(10)), Target("apcer", 0.5))


def test_a_folder_of_live_recordings_calibrates_a_model(cli, runs, corpus, tmp_path):
    rows = read_scores(runs["multi_branch"] / "scores-test.csv").rows
    live = sorted((row for row in rows if row["is_bonafide"]), key=lambda row: row["score"])[:4]
    (folder := tmp_path / "door" / "live").mkdir(parents=True)
    for row in live:
        shutil.copy(corpus / "msu_mfsd" / row["test_label"], folder)
    files = ["--ckpt_path", runs["multi_branch"] / "model.ckpt", "--out", tmp_path / "door.ckpt"]
    call = cli("calibrate", *files, "--bpcer", "25%", "--data.target", folder.parent)
    assert "APCER was not measured" in call.out
    assert live[0]["score"] < load_model(tmp_path / "door.ckpt").threshold < live[1]["score"]
