import csv
import errno
import json
import os
import shutil
import signal
from collections import Counter
from statistics import mean, stdev

import pytest
import torch

from data_modules.environment import environment_variable
from data_modules.errors import InputError
from data_modules.segments import Segments
from lightning_fas.evaluation.tables import Table
from lightning_fas.protocols import jobs
from lightning_fas.protocols.grid import load_grid
from lightning_fas.protocols.published import published_figure
from lightning_fas.protocols.rows import summary_rows
from lightning_fas.training import results
from lightning_fas.training.stages import StageRunner
from tests.lightning_fas.processes import SERVER, Command, stop_at


def table(folder, name="table"):
    with (folder / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def protocol(cli, corpus, tiny, tmp_path):
    def run(*args, recipe="multi_branch", **options):
        places = ("--data.root", corpus, "--run_dir", tmp_path / "grid")
        return cli("protocol", *places, "--recipes", tiny[recipe], *args, **options)

    return run


@pytest.fixture
def trained(monkeypatch):
    names, fit = [], StageRunner._fit

    def spy(self, stage, place):
        names.append(stage.name)
        return fit(self, stage, place)

    monkeypatch.setattr(StageRunner, "_fit", spy)
    return names


@pytest.fixture(scope="module")
def empty_benchmarks(shared, tmp_path_factory):
    root = tmp_path_factory.mktemp("empty")
    for number, listing in enumerate(sorted((shared / "listings").glob("*.csv"))):
        for row in csv.DictReader(listing.read_text().splitlines()):
            (file := root / f"download {number}" / row["path"]).parent.mkdir(
                parents=True, exist_ok=True
            )
            file.touch()
    return root


def counts(cli, root, grid):
    rows = cli("protocol", "--config", grid, "--data.root", root, "--dry_run").rows
    return {row["cell"]: (int(row["train"]), int(row["dev"]), int(row["test"])) for row in rows}


@pytest.mark.parametrize(
    ("grid", "cells"),
    {"b": 4, "a": 12, "limited": 5, "mi": 2, "ablation_views": 1, "ablation_ensemble": 4}.items(),
)
def test_cross_dataset_counts_are_the_published_ones(cli, empty_benchmarks, grid, cells):
    sizes = {
        "O": (3600, 1350, 3600),
        "C": (552, 48, 600),
        "I": (840, 360, 840),
        "M": (256, 24, 280),
    }
    found = counts(cli, empty_benchmarks, grid)
    assert len(found) == cells
    for cell, numbers in found.items():
        sources, target = cell.split("_to_")
        assert numbers == (*(sum(sizes[s][k] for s in sources) for k in (0, 1)), sizes[target][2])


def test_oulu_counts_are_the_published_ones(cli, empty_benchmarks):
    assert counts(cli, empty_benchmarks, "oulu") == {
        "oulu_1": (1200, 900, 600),
        "oulu_2": (1080, 810, 1080),
        **{f"oulu_3_{k}": (1500, 1125, 300) for k in range(1, 7)},
        **{f"oulu_4_{k}": (600, 450, 60) for k in range(1, 7)},
    }


def test_a_grid_averages_seeds_shares_models_and_resumes(protocol, trained, tmp_path):
    cells = "[{sources: [C], target: M}, {sources: [C], target: I}]"
    first = protocol("--cells", cells, "--seeds", "[0, 1]")
    assert len(trained) == 2
    assert first.err.index("Estimate") < first.err.index("[1/4]")
    assert first.out == (tmp_path / "grid" / "table.md").read_text()
    assert "Simulated" in first.out and " ± " in first.out and "Published" not in first.out
    assert "Simulated" in (tmp_path / "grid" / "table.tex").read_text()
    row = table(tmp_path / "grid")[0]
    assert list(row.values())[:5] == ["tiny_multi_branch", "C_to_M", "casia_fasd", "msu_mfsd", "2"]
    aucs = [json.loads(f.read_text())["auc"] for f in tmp_path.glob("grid/*/C_to_M/*/result.json")]
    assert (float(row["auc"]), float(row["auc_std"])) == pytest.approx((mean(aucs), stdev(aucs)))
    assert float(row["auc_low"]) < mean(aucs) < float(row["auc_high"])
    again = protocol("--cells", cells, "--seeds", "[0, 1]")
    assert again.out == first.out and "[1/" not in again.err
    assert "--restart" in protocol("--cells", cells, "--trainer.max_steps", 1, fails=True).err
    assert (tmp_path / "grid" / "table.md").read_text() == first.out
    protocol("--cells", cells, "--trainer.max_steps", 1, "--restart")
    assert len(trained) == 3
    assert len(list(tmp_path.glob("grid/stages/*/*"))) == 2  # Seed 1 keeps its earlier stage.


def test_the_jobs_of_an_array_end_in_the_table_of_one_process(corpus, tiny, runs, tmp_path):
    cells = json.dumps([{"sources": ["C"], "target": name} for name in ("nowhere", "M", "I")])
    args = ["protocol", "--recipes", tiny["multi_branch"], "--data.root", corpus, "--cells", cells]
    Command([*args, "--run_dir", tmp_path / "one"]).wait(1)
    args += ["--run_dir", tmp_path / "grid", "--cell"]
    stop_at("best.pt", signal.SIGTERM, [*args, 1])
    assert "waits for these cells: C_to_M, C_to_I" in Command([*args, 0]).wait(1).err
    assert not (tmp_path / "grid" / "table.csv").exists()
    jobs = [job.wait() for job in [Command([*args, cell]) for cell in (1, 2)]]
    for message in ("continuing from step 2", "already trained"):
        assert sum(message in job.err for job in jobs) == 1
    for name in ("table.csv", "table.md", "runs.json"):
        assert (tmp_path / "grid" / name).read_text() == (tmp_path / "one" / name).read_text()


def test_each_process_gets_one_of_the_visible_gpus(monkeypatch, tmp_path):
    runs = load_grid(["b"]).runs(tmp_path)
    monkeypatch.setattr(jobs, "uses_cuda", lambda _: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7,2")
    assert jobs._gpus(runs, 2) == ["5", "7"]
    with environment_variable("CUDA_VISIBLE_DEVICES", "7"):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "7"
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "5,7,2"
    with pytest.raises(InputError, match="3 are visible"):
        jobs._gpus(runs, 4)


def test_cells_run_side_by_side(protocol, runs, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "PROCESSES", SERVER)
    cells = "[{sources: [C], target: M}, {sources: [M], target: C}]"
    progress = protocol("--cells", cells, "--parallel", 2).err
    assert progress.index("M_to_C starts") < progress.index("has ended")
    first, second = table(tmp_path / "grid")
    alone = json.loads((runs["multi_branch"] / "result.json").read_text())
    assert float(first["threshold"]) == pytest.approx(alone["threshold"], abs=1e-3)
    assert second["status"] == "ok"


def test_the_parent_of_cells_on_gpus_times_no_step_itself(protocol, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "PROCESSES", SERVER)
    monkeypatch.setattr(jobs, "_gpus", lambda *_: ["0", "1"])
    monkeypatch.setattr("lightning_fas.protocols.timing.item_seconds", None)
    progress = protocol("--cells", "[{sources: [C], target: M}]", "--parallel", 2).err
    assert "starts on GPU 0" in progress and table(tmp_path / "grid")[0]["status"] == "ok"


def test_a_cut_run_is_guarded_and_its_stage_deleted_once_superseded(protocol, tmp_path):
    cell = ("--cells", "[{sources: [C], target: M}]")
    assert "max_time" in protocol(*cell, "--trainer.max_time", "00:00:00:00", fails=True).err
    assert not (tmp_path / "grid" / "table.csv").exists()
    (old,) = tmp_path.glob("grid/stages/*/*")
    assert "smcl_weight: 0.1 -> 0.3" in protocol(*cell, "--model.smcl_weight", 0.3, fails=True).err
    shutil.rmtree(tmp_path / "grid" / "tiny_multi_branch")
    protocol(*cell, "--model.smcl_weight", 0.3)
    assert not old.exists() and len(list(tmp_path.glob("grid/stages/*/*/best.pt"))) == 1


def test_a_full_disk_stops_the_grid_and_marks_no_run_failed(protocol, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(results, "write_text", full)
    stopped = protocol("--cells", "[{sources: [C], target: M}]", fails=True)
    assert "error: [Errno 28] No space left on device. Free some space" in stopped.err
    assert not [*tmp_path.rglob("error.log"), *tmp_path.rglob("table.csv")]


def test_a_dry_run_numbers_the_cells(protocol):
    listed = protocol("--leave_one_out", "[C, M]", "--dry_run")
    assert [row["cell"] for row in listed.rows] == ["C", "M"]
    assert "--cell takes 0 to 1: 0 is C, 1 is M." in listed.err


def test_a_failed_cell_is_marked_and_the_others_still_run(protocol, corpus, tmp_path):
    cells = f"[{{sources: [C], target: {tmp_path / 'late'}}}, {{sources: [C], target: M}}]"
    assert "failed" in protocol("--cells", cells, fails=True).out
    failed, done = table(tmp_path / "grid")
    assert failed["status"].startswith("failed: There is no dataset") and not failed["hter"]
    assert done["status"] == "ok" and done["hter"]
    shutil.copytree(corpus / "replay_attack", tmp_path / "late")
    assert "1 of 2 runs to do" in protocol("--cells", cells).err


def test_leave_one_out_takes_any_datasets(protocol, corpus, tmp_path):
    protocol("--config", "b", "--leave_one_out", f"[{corpus / 'casia_fasd'}, M]", recipe="ensemble")
    rows = [(row["sources"], row["target"]) for row in table(tmp_path / "grid")]
    assert rows == [("msu_mfsd", "casia_fasd"), ("casia_fasd", "msu_mfsd")]


def test_the_ensembles_ablation_trains_three_cnns_and_compares_in_pairs(
    protocol, trained, tmp_path
):
    options = ("--cells", "[{sources: [C], target: M}]", "--baseline", "tiny_ensemble/cnn")
    protocol("--config", "ablation_ensemble", *options, recipe="ensemble")
    kinds = Counter(name.partition("-")[0] for name in trained)
    assert kinds == dict.fromkeys(["cnn", "lstm", "bilstm", "gru", "meta"], 3)
    base, *others = table(tmp_path / "grid")
    differences = table(tmp_path / "grid", "differences")
    assert len(others) == 12
    for row, difference in zip(others, differences, strict=True):
        assert float(difference["auc"]) == pytest.approx(float(row["auc"]) - float(base["auc"]))
        assert (
            float(difference["auc_low"])
            <= float(difference["auc"])
            <= float(difference["auc_high"])
        )


def test_folds_get_a_mean_and_deviation():
    keys = ("hter", "apcer", "bpcer", "acer", "auc", "target_eer")
    rows = [
        {"recipe": "r", "group": group, "status": "ok", **dict.fromkeys(keys, rate)}
        for group, rate in [("", 0.9), ("oulu_3", 0.1), ("oulu_3", 0.3)]
    ]
    (summary,) = summary_rows(rows)
    assert summary["cell"] == "oulu_3"
    assert (summary["acer"], summary["acer_std"]) == pytest.approx((0.2, stdev([0.1, 0.3])))


def test_a_published_figure_needs_the_real_data_protocol_and_recipe():
    real = {
        "sources": ["oulu_npu", "casia_fasd", "replay_attack"],
        "target": "msu_mfsd",
        "complete_benchmarks": True,
        "split": {"test": "train+test"},
    }
    assert published_figure("multi_branch", "", real)[1:3] == (pytest.approx(0.1021), "target")
    assert published_figure("ensemble", "", real)[1:3] == (pytest.approx(0.0481), "source")
    assert published_figure("multi_branch_small", "", real) is None
    for change in ({"complete_benchmarks": False}, {"split": {"test": "test"}}, {"target": "mine"}):
        assert published_figure("multi_branch", "", real | change) is None


def test_names_stay_text_in_markdown_and_latex():
    names = Table(["a_b"], [["<b>|x_ [y](z) 5% & \\input"]])
    assert names.markdown().splitlines()[2] == r"| \<b\>\|x\_ [y]\(z) 5% & \\input |"
    assert r"x\_ {[}y{]}(z) 5\% \& \textbackslash{}input \\" in names.latex()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "cells or leave_one_out"),
        (("--leave_one_out", "[C]"), "two or more"),
        (("--cells", "[{sources: [C]}]"), "A cell takes"),
        (("-c", "b", "--seeds", "[one]"), "whole numbers"),
        (("-c", "b", "--seeds", "[1, 1]"), "share a name"),
        (("-c", "b", "--cell", 4), "0 to 3"),
        (("-c", "b", "--parallel", 2, "--trainer.devices", 2), "one device"),
        (("-c", "b", "--baseline", "other"), "--baseline"),
        (("-c", "b", "--trainer.steps", 1), "trainer.steps"),
    ],
)
def test_a_bad_grid_is_explained(protocol, options, message):
    assert message in protocol(*options, fails=True).err


def test_a_restart_that_cannot_run_deletes_nothing(protocol, tmp_path):
    cell = ("--cells", "[{sources: [C], target: M}]")
    protocol(*cell)
    files = set(tmp_path.rglob("*"))
    protocol(*cell, "--restart", "--data.root", tmp_path / "typo", fails=True)
    assert set(tmp_path.rglob("*")) == files


def test_a_recipe_that_lacks_a_library_stops_no_other(protocol, tiny, tmp_path, monkeypatch):
    def lacking(self):
        raise InputError("no contrib")

    monkeypatch.setattr(Segments, "check", lacking)
    recipes = ("--recipes", json.dumps([tiny["ensemble"], tiny["multi_branch"]]))
    monkeypatch.setenv("FAS_CACHE", str(tmp_path / "cache"))
    protocol("--cells", "[{sources: [C], target: C}]", *recipes, fails=True)
    assert [row["status"] for row in table(tmp_path / "grid")] == ["failed: no contrib", "ok"]


def test_shared_settings_never_override_a_variant(tmp_path):
    variants = {"small": {"data": {"batch_size": 8}}, "plain": {}}
    flags = {"recipes": ["ensemble"], "variants": variants, "leave_one_out": ["C", "M"]}
    runs = load_grid([], flags, ["--data.batch_size", "32"]).runs(tmp_path)
    assert [run.config.settings["data"]["batch_size"] for run in runs] == [8, 8, 32, 32]
    with pytest.raises(InputError, match="same experiment"):
        load_grid([], flags, ["--data.batch_size", "8"]).runs(tmp_path)
