import json
import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch
from PIL import Image
from skimage import data

from data_modules.cache import store as cache
from data_modules.catalog import Catalog
from data_modules.depth import maps as depth
from data_modules.storage import digests
from data_modules.storage.csv_files import format_rows
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.runs.folder import RunFolder
from lightning_fas.training import experiment
from lightning_fas.training.stages import Resumable

KEYS = ("threshold", "hter", "apcer", "bpcer", "acer", "auc", "target_eer")


def result(folder):
    return json.loads((folder / "result.json").read_text())


def scores(folder, split="test"):
    return {r["test_label"]: r["score"] for r in read_scores(folder / f"scores-{split}.csv").rows}


def assert_same_model(first, second):
    a, b = (torch.load(folder / "model.ckpt", weights_only=True) for folder in (first, second))
    torch.testing.assert_close(a["state_dict"], b["state_dict"], rtol=0, atol=0)
    assert a["threshold"] == b["threshold"]


def own_copy(corpus, name, folder, change=lambda record: record):
    """A benchmark's files as a user's dataset with a manifest."""
    dataset = Catalog(corpus).open(name)
    shutil.copytree(dataset.root, folder)
    columns = ("path", "label", "subject", "attack_type")
    rows = [{c: getattr(change(record), c) for c in columns} for record in dataset.records]
    (folder / "manifest.csv").write_text(format_rows(columns, rows))
    return folder


def test_a_run_folder_holds_what_its_figures_come_from(cli, runs, model):
    folder, figures = runs[model], result(runs[model])
    files = (folder / "scores-dev.csv", folder / "scores-test.csv")
    own_rule = [f"--threshold={figures['threshold']}"] * (model == "linear_probe")
    evaluated = cli("evaluate", *files, *own_rule, "--json")
    assert {key: json.loads(evaluated.out)[key] for key in KEYS} == {k: figures[k] for k in KEYS}
    assert figures["simulated"] and json.loads(evaluated.out)["simulated"]
    assert torch.load(folder / "model.ckpt", weights_only=True)["threshold"] == figures["threshold"]
    header = (folder / "scores-test.csv").read_text().splitlines()[0]
    assert header.startswith("claimed_id,test_label,is_bonafide,attack_type,score")
    assert len(scores(folder)) == figures["scored_live"] + figures["scored_attack"] == 44
    assert figures["world_size"] == 1 and figures["versions"]["torch"]
    assert figures["split"]["subject_disjoint"] and figures["split"]["test"] == "train+test"


def test_the_targets_labels_change_no_weight_threshold_or_score(
    cli, fit_args, runs, corpus, model, tmp_path
):
    def flip(record):
        return replace(record, label="attack" if record.is_live else "live")

    target = own_copy(corpus, "M", tmp_path / "flipped", flip)
    cli(*fit_args(model, tmp_path / "run", "--data.target", target))
    assert_same_model(tmp_path / "run", runs[model])
    assert scores(tmp_path / "run") == scores(runs[model])
    assert result(tmp_path / "run")["auc"] == pytest.approx(1 - result(runs[model])["auc"])


def test_another_seed_gives_another_model_on_the_same_split(cli, fit_args, runs, tmp_path):
    cli(*fit_args("multi_branch", tmp_path, "--seed_everything", 1))
    mine, other = scores(tmp_path, "dev"), scores(runs["multi_branch"], "dev")
    assert mine.keys() == other.keys() and mine != other


@pytest.mark.parametrize("workers", [0, 2])
def test_an_interrupted_run_continues_to_the_same_model(
    cli, fit_args, tmp_path, monkeypatch, workers
):
    options = ("--data.camera", 0.5, "--model.schedule", "cosine", "--trainer.max_steps", 5)
    cli(*fit_args("multi_branch", tmp_path / "whole", *options))

    def stop(self, trainer, module):
        if trainer.current_epoch == 1:
            raise OSError("cut off")

    with monkeypatch.context() as patch:
        patch.setattr(Resumable, "on_train_epoch_start", stop)
        cli(*fit_args("multi_branch", tmp_path / "cut", *options), fails=True)
    assert not (tmp_path / "cut" / "result.json").exists()
    again = cli(
        *fit_args("multi_branch", tmp_path / "cut", *options, "--data.num_workers", workers)
    )
    assert "continuing from step 2" in again.err
    assert_same_model(tmp_path / "cut", tmp_path / "whole")
    stage = result(tmp_path / "cut")["stages"]["training"]
    assert stage == result(tmp_path / "whole")["stages"]["training"]
    assert [epoch["step"] for epoch in stage["history"]] == [2, 4, 5]
    assert stage["best_step"] == min(stage["history"], key=lambda e: e["dev/loss"])["step"]


def test_a_finished_run_is_kept_and_a_changed_one_refused(cli, fit_args, runs, corpus, tmp_path):
    folder = shutil.copytree(runs["multi_branch"], tmp_path / "run")
    moved = shutil.copytree(corpus, tmp_path / "moved")
    (folder / "notes.txt").write_text("mine")
    same = fit_args("multi_branch", folder, "--data.root", moved, "--data.num_workers", 1)
    assert "already finished" in cli(*same).err
    assert "already finished" in cli("fit", "-c", folder / "config.yaml", "--run_dir", folder).err
    changed = [*same, "--model.smcl_weight", 0.3]
    assert "model.smcl_weight: 0.1 -> 0.3" in cli(*changed, fails=True).err
    min((moved / "casia_fasd").rglob("*.avi")).unlink()
    assert "videos" in cli(*same, fails=True).err
    assert result(folder) == result(runs["multi_branch"])
    cli(*changed, "--restart")
    assert scores(folder) != scores(runs["multi_branch"])
    assert (folder / "notes.txt").exists()


def test_a_folder_that_is_not_ours_or_is_in_use_is_left_alone(cli, fit_args, tmp_path):
    with RunFolder(tmp_path).locked():
        assert "Another process" in cli(*fit_args("multi_branch", tmp_path), fails=True).err
    (tmp_path / "model.ckpt").write_text("precious")
    assert "did not write" in cli(*fit_args("multi_branch", tmp_path, "--restart"), fails=True).err
    assert (tmp_path / "model.ckpt").read_text() == "precious"


def test_testing_needs_no_config_and_no_depth(cli, runs, corpus, model, tmp_path, monkeypatch):
    monkeypatch.setenv("FAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(depth, "face_mesh", None)
    checkpoint = shutil.copy(runs[model] / "model.ckpt", tmp_path)
    options = ("--ckpt_path", checkpoint, "--data.batch_size", 5)
    cli("test", *options, "--data.target", corpus / "msu_mfsd", "--run_dir", tmp_path / "test")
    cli("validate", *options)
    assert scores(tmp_path / "test") == pytest.approx(scores(runs[model]), abs=1e-5)
    assert scores(tmp_path / "validate", "dev") == pytest.approx(
        scores(runs[model], "dev"), abs=1e-5
    )
    assert result(tmp_path / "test")["threshold"] == result(runs[model])["threshold"]
    assert not list(tmp_path.glob("cache/**/DepthMaps*"))
    other = ("--data.target", "I", "--run_dir", tmp_path / "test")
    assert "scored_videos" in cli("test", *options, *other, fails=True).err


def test_testing_overwrites_no_other_scores(cli, runs, tmp_path):
    (tmp_path / "scores-test.csv").write_text("precious")
    cli("test", "--ckpt_path", runs["ensemble"] / "model.ckpt", "--run_dir", tmp_path, fails=True)
    assert (tmp_path / "scores-test.csv").read_text() == "precious"


def test_ctrl_c_says_how_to_go_on(cli, fit_args, runs, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Resumable, "on_train_epoch_start", interrupt)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # Lightning would ignore Ctrl-C for good.
    stopped = cli(*fit_args("multi_branch", tmp_path), fails=True)
    assert stopped.code == 130 and "same command" in stopped.err


def test_a_second_run_decodes_nothing(cli, fit_args, runs, model, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "open_clip", None)
    assert "Preparing" not in cli(*fit_args(model, tmp_path, "--trainer.max_steps", 1)).err


def test_bad_videos_are_named_and_counted_and_stop_nothing(cli, fit_args, corpus, tmp_path):
    folders = [own_copy(corpus, name, tmp_path / name) for name in "CM"]
    for folder in folders:
        (folder / "broken.mp4").write_text("not a video")
        Image.fromarray(data.brick()).save(folder / "wall.png")
        with (folder / "manifest.csv").open("a") as manifest:
            manifest.write("broken.mp4,live,2,\nwall.png,attack,2,print\ngone.avi,attack,2,print\n")
    sets = ("--data.sources", f"[{folders[0]}]", "--data.target", folders[1])
    done = cli(*fit_args("multi_branch", tmp_path / "run", *sets))
    figures = result(tmp_path / "run")
    assert (figures["unscored_live"], figures["unscored_attack"]) == (1, 2)
    assert len(scores(tmp_path / "run")) == 47 and len(figures["unusable"]) == 6
    for entry in figures["unusable"]:
        assert f"{entry['dataset']}/{entry['path']}: {entry['reason']}" in done.err
        assert entry["reason"].startswith("no_face" if "wall" in entry["path"] else "unreadable")


def test_a_model_is_never_tested_on_what_it_saw(cli, fit_args, runs, corpus, tmp_path):
    copy = own_copy(corpus, "C", tmp_path / "copy")
    fitted = cli(*fit_args("multi_branch", tmp_path / "run", "--data.target", copy), fails=True)
    checkpoint = runs["multi_branch"] / "model.ckpt"
    tested = cli("test", "--ckpt_path", checkpoint, "--data.target", copy, fails=True)
    assert "44 test videos are also training" in fitted.err
    assert "44 test videos are also training" in tested.err


def test_copies_within_one_dataset_are_counted(cli, fit_args, corpus, tmp_path):
    casia = shutil.copytree(corpus / "casia_fasd", tmp_path / "casia")
    shutil.copy(min(casia.glob("train_release/*/*.avi")), min(casia.glob("test_release/*/*.avi")))
    within = ("--data.root", tmp_path, "--data.sources", f"[{casia}]", "--data.target", "C")
    cli(*fit_args("multi_branch", tmp_path / "run", *within))
    assert result(tmp_path / "run")["test_copies_of_training"] == 1
    cli("test", "--ckpt_path", tmp_path / "run" / "model.ckpt", "--run_dir", tmp_path / "again")
    assert scores(tmp_path / "again") == scores(tmp_path / "run")
    assert len(scores(tmp_path / "run")) == 20


def test_an_auc_under_a_half_suggests_swapped_labels(cli, runs, corpus, tmp_path):
    tested = scores(runs["multi_branch"])
    median = sorted(tested.values())[22]
    target = own_copy(
        corpus,
        "M",
        tmp_path / "swapped",
        lambda record: replace(record, label="live" if tested[record.path] < median else "attack"),
    )
    options = ("--data.target", target, "--run_dir", tmp_path / "out")
    assert (
        "swapped" in cli("test", "--ckpt_path", runs["multi_branch"] / "model.ckpt", *options).err
    )


def test_depth_targets_can_be_made_elsewhere(
    cli, fit_args, runs, corpus, tiny, tmp_path, monkeypatch
):
    monkeypatch.setenv("FAS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(depth, "face_mesh", None)
    crops, maps = tmp_path / "crops", tmp_path / "maps"
    cli("prepare", corpus / "casia_fasd", "-c", tiny["multi_branch"], "--crops_dir", crops)
    files = list(crops.rglob("*.png"))
    assert len(files) == 22 * 2
    maps.mkdir()
    fit = fit_args("multi_branch", tmp_path / "run", "--data.depth_dir", maps)
    assert "no map" in cli(*fit, fails=True).err
    for file in files:
        (path := maps / file.relative_to(crops)).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (256, 256), 255).save(path)
    cli(*fit)
    theirs, ours = (
        result(folder)["stages"]["training"]["history"][0]["train/depth"]
        for folder in (tmp_path / "run", runs["multi_branch"])
    )
    assert theirs > ours
    path.unlink()
    assert "the depth maps" in cli(*fit, fails=True).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--data.root", "nowhere"), "Apply for it at"),
        (("--data.sources", "[]"), "--data.sources"),
        (("--data.sources", "[C, casia_fasd]"), "twice"),
        (("--config", "nothing"), "multi_branch_small"),
        (("--model.backbone", "nothing"), "timm has no model"),
        (("--model.backbone", "resnet18.typo"), "timm has no model"),
        (("--model.backbone_stage", "9"), "no feature maps"),
        (("--model.learning_rate", "-1"), "learning rate"),
        (("--trainer.strategy", "ddp_spawn"), "--trainer.strategy ddp"),
        (("--trainer.val_check_interval", "99"), "--data.epoch_steps"),
        (("--model.schedule", "null"), "schedule of"),
        (("--data.sources", "C,I"), "Write a list"),
        (("--model.alphas", "[1]"), "alphas"),
        (("--data.batch_size", "many"), "batch_size"),
        (("--trainer.precision", "bf16-true"), "trainer.precision"),
        (("--trainer.devices", "0"), "--trainer"),
        (("--model.learning_rate", "1e30"), "NaN"),
    ],
)
def test_a_mistake_gets_one_clear_message(cli, fit_args, runs, tmp_path, options, message):
    assert message in cli(*fit_args("multi_branch", tmp_path, *options), fails=True).err
    assert not (tmp_path / "result.json").exists()


def test_a_run_looks_at_each_file_and_entry_once_and_builds_one_model(
    cli, fit_args, runs, tmp_path, monkeypatch
):
    calls = Counter()

    def count(owner, name, key):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: calls.update([key(*a)]) or original(*a))

    count(digests, "_stamp", lambda file: file)
    count(cache.Cache, "summary", lambda _, video, product: (video.digest, product))
    count(experiment, "build", lambda *_: "model")
    cli(*fit_args("multi_branch", tmp_path, "--trainer.max_steps", 1))
    assert len(calls) > 2 * 88 and set(calls.values()) == {1}
