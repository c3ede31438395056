"""What release 0.1.0 wrote, by running its own code, opens whole and scores as it did."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from lightning_fas import Detector
from lightning_fas.modules import MultiBranch
from tests.conftest import TINY
from tests.lightning_fas.test_fit import own_copy, scores

RELEASE = "b61115e"
RECIPES = {name: path for name, path in TINY.items() if name != "linear_probe"}
# A transformer's statistics are not ImageNet's, and the release gave them only to pooled features.
VIT = ["--model.backbone", "test_vit", "--model.crop_size", "160", "--model.views", "[rgb, high]"]
SCRIPT = """
import json, sys
from lightning_fas.cli import main
from lightning_fas.training import provenance
provenance.version = lambda name: "0.1.0"
assert not any(main(args) for args in json.loads(sys.argv[1]))
"""


def grid_args(corpus, folder):
    args = ["protocol", "--recipes", json.dumps(list(RECIPES.values())), "--data.root", corpus]
    return list(map(str, [*args, "--cells", "[{sources: [C], target: M}]", "--run_dir", folder]))


@pytest.fixture(scope="module")
def released(corpus, fit_args, tmp_path_factory):
    code, out = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("released")
    archive = [
        "git",
        "-C",
        str(Path(__file__).parents[2]),
        "archive",
        "-o",
        code / "all.tar",
        RELEASE,
    ]
    if not shutil.which("git") or subprocess.run(archive, capture_output=True).returncode:
        pytest.skip("the release's commit is absent")
    shutil.unpack_archive(code / "all.tar", code)
    folders = {name: out / f"grid/tiny_{name}/C_to_M/seed-0" for name in RECIPES} | {
        "vit": out / "vit"
    }
    calls = [grid_args(corpus, out / "grid"), fit_args("multi_branch", out / "vit", *VIT)]
    for name in RECIPES:
        model = folders[name] / "model"
        calls.append(["export", "--ckpt_path", f"{model}.ckpt", "--out", f"{model}.onnx"])
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, json.dumps(calls)], cwd=code, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return out, folders


def test_a_released_grid_stays_finished_and_its_models_score_as_they_did(
    cli, released, corpus, tmp_path
):
    out, folders = released
    grid = shutil.copytree(out / "grid", tmp_path / "grid")
    for restart in ([], ["--restart"]):
        done = cli(*grid_args(corpus, grid), *restart)
        assert "runs to do" not in done.err and "0.1.0" in done.out
    with (grid / "table.csv").open() as new, (out / "grid/table.csv").open() as old:
        for now, then in zip(csv.DictReader(new), csv.DictReader(old), strict=True):
            assert (now["version"], now["hter"], now["auc"]) == ("0.1.0", then["hter"], then["auc"])
    assert len(list(grid.glob("stages/*/*/best.pt"))) == 9
    assert (
        "max_steps: 4 -> 1"
        in cli(*grid_args(corpus, grid), "--trainer.max_steps", 1, fails=True).err
    )

    for name, folder in folders.items():
        assert torch.load(folder / "model.ckpt")["format_version"] == 1
        cli("test", "--ckpt_path", folder / "model.ckpt", "--run_dir", tmp_path / name)
        assert scores(tmp_path / name) == pytest.approx(scores(folder), abs=1e-4)
        for file in folder.glob("model.onnx"):
            path, score = min(scores(folder).items())
            assert Detector.load(file)(corpus / "msu_mfsd" / path).score == pytest.approx(
                score, abs=1e-3
            )

    file = folders["vit"] / "model.ckpt"
    assert MultiBranch.load_from_checkpoint(file).threshold == torch.load(file)["threshold"]
    cli("calibrate", "--ckpt_path", file, "--bpcer", 0.5, "--out", tmp_path / "saved.ckpt")
    again = ("test", "--ckpt_path", tmp_path / "saved.ckpt", "--run_dir", tmp_path / "saved")
    cli(*again)
    assert scores(tmp_path / "saved") == scores(tmp_path / "vit")
    copy = own_copy(corpus, "C", tmp_path / "copy")
    assert "44 test videos are also" in cli(*again, "--data.target", copy, fails=True).err
