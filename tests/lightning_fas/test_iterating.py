"""Edits, restarts, sweeps and warm starts cost only the work that they change."""

import csv
import json
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
import yaml
from pytorch_lightning.callbacks import EarlyStopping

from lightning_fas.runs.identity import code_identity
from lightning_fas.training.config import CONFIGS, load_config, parse_config
from lightning_fas.training.experiment import fit
from lightning_fas.training.stages import ResumeBetweenEpochs
from tests.lightning_fas.processes import stop_at
from tests.lightning_fas.test_fit import own_copy, result, scores

MODEL = """
from lightning_fas.modules import BackboneClassifier
from .helpers import scale

class Mine(BackboneClassifier):
    def losses(self, prediction, batch):
        return {name: scale() * loss for name, loss in super().losses(prediction, batch).items()}
"""


def changed_by(monkeypatch, file, addition):
    """The shipped recipes whose code differs once `addition` ends our `file`."""
    recipes = {
        name: load_config(name).settings for name in ("multi_branch", "ensemble", "resnet18")
    }
    before, read = {name: code_identity(own) for name, own in recipes.items()}, Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + addition * p.match(file))
    return [name for name, own in recipes.items() if code_identity(own) != before[name]]


@pytest.mark.parametrize(
    ("file", "addition", "recipes"),
    [
        ("*.py", b"\n# A comment.\n\n'A docstring.'\n", []),
        ("modules/__init__.py", b"from lightning_fas.modules.new import New\n", []),
        ("reporting/*.py", b"x = 1\n", []),
        ("layouts/*.py", b"x = 1\n", []),
        ("multi_branch/losses.py", b"x = 1\n", ["multi_branch"]),
        ("segments/motion.py", b"x = 1\n", ["ensemble"]),
        ("networks/backbone.py", b"x = 1\n", ["multi_branch", "ensemble", "resnet18"]),
        ("loading/samplers.py", b"x = 1\n", ["multi_branch", "ensemble", "resnet18"]),
    ],
)
def test_an_edit_of_ours_is_noticed_by_the_models_that_import_it(
    monkeypatch, file, addition, recipes
):
    assert changed_by(monkeypatch, file, addition) == recipes


def test_a_restarted_grid_redoes_only_the_model_whose_helper_changed(
    cli, corpus, tiny, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (package := tmp_path / "research").mkdir()
    (package / "models.py").write_text(MODEL)
    (package / "helpers.py").write_text("def scale():\n    return 1.0\n")
    recipe = Path(tiny["recommended"]).read_text()
    Path("mine.yaml").write_text(
        recipe.replace("lightning_fas.modules.BackboneClassifier", "research.models.Mine")
    )
    grid = [
        "protocol",
        "--recipes",
        json.dumps([tiny["recommended"], "mine.yaml"]),
        "--run_dir",
        "grid",
    ]
    grid += ["--cells", "[{sources: [C], target: M}]", "--data.root", corpus]
    cli(*grid)
    files = sorted(tmp_path.glob("grid/*/*/*/model.ckpt"))
    written = [file.stat().st_mtime_ns for file in files]
    (package / "helpers.py").write_text('def scale():\n    """Why."""\n    return (1.0)  # So.\n')
    (package / "another.py").write_text("x = 1")
    assert "runs to do" not in cli(*grid, "--restart").err
    (package / "helpers.py").write_text("def scale():\n    return 2.0\n")
    assert "the code of research.helpers" in cli(*grid, fails=True).err
    assert "1 of 2 runs to do" in cli(*grid, "--restart", "--cell", 0).err
    assert [file.stat().st_mtime_ns == was for file, was in zip(files, written, strict=True)] == [
        False,
        True,
    ]
    with Path("grid/table.csv").open() as table:
        assert [row["status"] for row in csv.DictReader(table)] == ["ok", "ok"]
    for name in [name for name in sys.modules if name.startswith("research")]:
        del sys.modules[name]


def test_an_old_result_stays_until_its_replacement_is_complete(cli, fit_args, runs, tmp_path):
    folder = shutil.copytree(runs["recommended"], tmp_path / "run")
    before = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
    old, new = (
        fit_args("recommended", folder),
        fit_args("recommended", folder, "--model.lora_rank", 2),
    )
    assert "NaN" in cli(*old, "--model.learning_rate", 1e30, "--restart", fails=True).err
    stop_at(".replacement/result.json", signal.SIGKILL, [*new, "--restart"])
    assert {name: (folder / name).read_bytes() for name in before} == before
    assert "already finished" in cli(*old).err
    stop_at("run/scores-test.csv", signal.SIGKILL, new)  # While the files are moved in.
    assert "already trained" in cli(*new).err
    cli(*fit_args("recommended", tmp_path / "fresh", "--model.lora_rank", 2))
    assert scores(folder) == scores(tmp_path / "fresh") != scores(runs["recommended"])
    assert len(list(folder.glob("stages/*/*"))) == 1 and not (folder / ".replacement").exists()


def test_lightning_alone_would_lose_an_epoch_in_resuming(cli, fit_args, tmp_path, monkeypatch):
    def resumed_steps(folder):
        args = fit_args("recommended", folder, "--trainer.max_steps", 99, "--trainer.max_epochs", 3)
        cli(*args, "--trainer.max_time", "00:00:00:00", fails=True)
        cli(*args)
        return result(folder)["stages"]["training"]["steps"]

    assert resumed_steps(tmp_path / "ours") == 6
    for hook in ("on_fit_start", "on_train_start"):
        monkeypatch.delattr(ResumeBetweenEpochs, hook)
    assert resumed_steps(tmp_path / "theirs") == 4


def test_trials_that_differ_get_their_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def folder(*options):
        return str(parse_config(["-c", "resnet18", "--data.sources", "[C]", *options]).run_dir)

    trials = [
        (),
        ("--model.learning_rate=0.1",),
        ("--model.learning_rate=0.2",),
        ("--seed_everything=1",),
    ]
    folders = [folder(*trial) for trial in trials]
    assert (
        folders[0] == "runs/resnet18-C" == folder("--data.num_workers=1") and len(set(folders)) == 4
    )
    assert folder("--model.learning_rate=1e-1") == folders[1]


def test_the_sweep_file_runs_and_names_no_target(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep = yaml.safe_load((CONFIGS / "sweeps/learning_rate.yaml").read_text())
    trial = [
        f"--{name}={own.get('min') or own['values'][0]}"
        for name, own in sweep["parameters"].items()
    ]
    settings = parse_config(
        [*sweep["command"][sweep["command"].index("fit") + 1 : -1], *trial]
    ).settings
    assert settings["data"]["target"] is None and settings["model"]["init_args"]["smcl_weight"] == 0


def test_each_stage_gets_the_callback_objects_afresh(corpus, tiny, tmp_path):
    stop = EarlyStopping("dev/loss", patience=1, min_delta=9)
    options = {"data": {"root": corpus, "sources": ["C"]}, "run_dir": tmp_path}
    options["model"] = {"init_args": {"alphas": [1], "base_models": ["gru"]}}
    done = fit(
        load_config(tiny["ensemble"], trainer={"max_steps": 9, "callbacks": [stop]}, **options)
    )
    assert [stage["steps"] for stage in done["stages"].values()] == [4, 4]


def test_fine_tuning_starts_from_the_weights_and_remembers_what_they_saw(
    cli, fit_args, runs, corpus, model, tmp_path
):
    first = runs[model] / "model.ckpt"
    args = fit_args(model, tmp_path / "run", "--data.sources", "[I]", "--init_from", first)
    rates = {
        "multi_branch": ["learning_rate"],
        "linear_probe": ["learning_rate"],
        "recommended": ["learning_rate", "head_learning_rate"],
    }
    still = rates.get(model, [f"{part}_learning_rate" for part in ("cnn", "base", "meta")])
    cli(*args, *(f"--model.{name}=0" for name in still))
    before, after = (
        torch.load(file)["state_dict"] for file in (first, tmp_path / "run/model.ckpt")
    )
    weights = [name for name in before if name.endswith("weight")]
    assert weights and all(torch.equal(before[name], after[name]) for name in weights)
    copy = own_copy(corpus, "C", tmp_path / "copy")
    tested = cli(
        "test", "--ckpt_path", tmp_path / "run/model.ckpt", "--data.target", copy, fails=True
    )
    fitted = cli(*args, "--data.target", "C", "--run_dir", tmp_path / "leak", fails=True)
    assert "44 test videos are also training" in tested.err and "44 test videos" in fitted.err


def test_fine_tuning_another_model_is_explained(cli, fit_args, runs, tmp_path):
    args = fit_args("multi_branch", tmp_path, "--init_from")
    assert "does not fit the model" in cli(*args, runs["ensemble"] / "model.ckpt", fails=True).err
    assert "is no file" in cli(*args, runs["ensemble"], fails=True).err
