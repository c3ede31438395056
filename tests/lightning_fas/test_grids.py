"""The shipped grids, their Make targets, and the published figures that stand beside them."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from data_modules.catalog.layouts.siw_mv2 import ATTACK_TYPES
from data_modules.catalog.lookup import NAMES
from lightning_fas.protocols.grid import load_grid
from lightning_fas.protocols.published import published_figure
from tests.data_modules.test_layouts import touch

ROOT = Path(__file__).parents[2]


def figures(grid, recipe, test="train+test", **split):
    """The HTER in percent that would stand beside each cell, on complete copies."""
    found = []
    for cell in load_grid([grid]).cells:
        *sources, target = (NAMES[name.lower()].name for name in (*cell.sources, cell.target))
        result = {"sources": sources, "target": target, "split": {"test": test, **split}}
        figure = published_figure(recipe, cell.name, result | {"complete_benchmarks": True})
        found.append(figure and round(100 * figure.value, 2))
    return found


def test_a_figure_stands_only_beside_the_papers_own_sources():
    assert figures("baselines", "ssdg") == [7.38, 10.44, 11.71, 15.61]
    assert figures("b_celeba", "flip_v") == [3.79, 1.27, 4.71, 4.15]
    assert figures("baselines", "gd_fas") == [0.42, 0.93, 3.33, 2.64]
    assert figures("b_celeba", "gd_fas") == [0.0, 0.19, 1.67, 1.92]
    assert figures("baselines", "flip_v") == figures("b_celeba", "ssdg") == [None] * 4
    assert figures("baselines", "ssdg", protocols={"oulu_npu": "1"}) == [None] * 4


def test_wcs_figures_are_for_the_test_folders(tmp_path):
    runs = load_grid(["wcs"], {"recipes": ["recommended"]}).runs(tmp_path)
    (split,) = {run.config.settings["data"]["target_split"] for run in runs}
    assert figures("wcs", "flip_mcl", split) == [4.46, 9.66, 11.71]
    assert figures("wcs", "flip_mcl", "train+test") == [None] * 3


def test_siw_mv2s_grid_is_the_option_written_out(tmp_path):
    touch(tmp_path, [f"Spoof/any/{prefix}_1.mov" for prefix in ATTACK_TYPES])
    flags, root = {"leave_one_attack_out": "siw_mv2"}, ["--data.root", str(tmp_path)]
    cells = load_grid(["siw_mv2"], flags, root).cells
    assert len(cells) == 14
    assert cells == sorted(load_grid(["siw_mv2"]).cells, key=lambda cell: cell.name)


def test_each_attack_type_is_left_out_in_turn(cli, corpus, tiny, tmp_path):
    options = ("--recipes", tiny["recommended"], "--data.root", corpus, "--run_dir", tmp_path)
    done = cli("protocol", "-c", "unseen_attack", "--leave_one_attack_out", "C", *options)
    assert " ± " in done.out
    for held_out, other in (("print", "replay"), ("replay", "print")):
        (folder,) = tmp_path.glob(f"*/{held_out}/seed-0")
        for file, kind in (("scores-test.csv", held_out), ("scores-dev.csv", other)):
            rows = csv.DictReader((folder / file).read_text().splitlines())
            assert {row["attack_type"] for row in rows} == {"", kind}
    scored = json.loads((folder / "result.json").read_text())["scored_videos"]
    cli("test", "--ckpt_path", folder / "model.ckpt", "--run_dir", tmp_path / "again")
    assert json.loads((tmp_path / "again/result.json").read_text())["scored_videos"] == scored


def test_each_dataset_is_a_group_of_folds(corpus):
    flags = {"leave_one_attack_out": ["C", "M"]}
    cells = load_grid(["b"], flags, ["--data.root", str(corpus)]).cells
    assert [(cell.name, cell.group) for cell in cells] == [
        (f"{name}_{kind}", name)
        for name in ("casia_fasd", "msu_mfsd")
        for kind in ("print", "replay")
    ]


def make(*args):
    if not shutil.which("make"):
        pytest.skip("make is absent")
    command = ["make", "--dry-run", "DATA=", "ARGS=", *args]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("grid", sorted(p.stem for p in ROOT.glob("configs/protocols/*.yaml")))
def test_each_grid_has_a_make_target(grid):
    prefix = "" if grid.startswith(("ablation", "baselines")) else "protocol-"
    target = prefix + grid.replace("_", "-")
    real, demo = make(target, "DATA=/data").stdout, make(target)
    assert f'--config {grid} --data.root "/data"' in real and "--recipes" not in real
    if grid in ("b_celeba", "wcs", "siw_mv2"):
        assert demo.returncode and "needs DATA=DIR" in demo.stderr
    else:
        small = yaml.safe_load(demo.stdout.partition("--recipes")[2].split("'")[1])
        recipes = yaml.safe_load((ROOT / f"configs/protocols/{grid}.yaml").read_text())["recipes"]
        assert small == [f"{recipe}_small" for recipe in recipes]
