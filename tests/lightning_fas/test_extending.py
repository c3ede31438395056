"""Runs the example in docs/extending.md."""

import json
import re
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
CODE, RECIPE = (
    re.search(rf"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("python", "yaml")
)


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "my_model.py").write_text(CODE)
    (tmp_path / "mine.yaml").write_text(RECIPE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("my_model", None)


def test_a_users_model_works_in_every_command_once_trusted(cli, corpus, project):
    grid = ("protocol", "--recipes", "mine.yaml", "--cells", "[{sources: [C], target: M}]")
    grid += (
        "--data.root",
        corpus,
        "--run_dir",
        "grid",
        "--trainer.max_steps",
        2,
        "--model.size",
        32,
    )
    assert "mine" in cli(*grid).out
    run = project / "grid" / "mine" / "C_to_M" / "seed-0"
    result = json.loads((run / "result.json").read_text())
    assert result["stages"]["training"]["history"][0]["train/CompactLive"] > 0
    video, model = next(corpus.rglob("*.mp4")), ("--ckpt_path", run / "model.ckpt")
    for command in (("test",), ("validate",), ("predict", video), ("explain", video, "--out", "x")):
        assert "--trust my_model" in cli(*command, *model, fails=True).err
        cli(*command, *model, "--trust", "my_model")
    assert json.loads((run / "test-M" / "result.json").read_text())["auc"] == result["auc"]
    cli("prepare", corpus / "casia_fasd", "--config", "mine.yaml", "--model.size", 32)
    cli("report", run, "--faces", "--trust", "my_model")
    (project / "my_model.py").write_text(CODE.replace("0.1", "0.2"))
    assert "the code of my_model" in cli(*grid, fails=True).err


def test_a_users_loss_joins_our_models_and_needs_no_trust(
    cli, fit_args, runs, corpus, model, project
):
    cli(*fit_args(model, "run", "--losses+", "my_model.CompactLive"))
    stages = json.loads((project / "run" / "result.json").read_text())["stages"]
    used = [name for name, stage in stages.items() if "train/CompactLive" in stage["history"][0]]
    assert used == [name for name in stages if name == "training" or name.startswith("cnn")]
    video = next(corpus.rglob("*.mp4"))
    folders = (project / "run", runs[model])
    mine, plain = (cli("predict", "--ckpt_path", f / "model.ckpt", video).rows[0] for f in folders)
    # This loss moves the embedding, which a linear probe leaves frozen.
    assert (mine["score"] == plain["score"]) == (model == "linear_probe")
