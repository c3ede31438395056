import json
import os
import re
import struct
from dataclasses import dataclass, field

import pytest
import wandb
import yaml
from wandb.proto.wandb_internal_pb2 import Record

from lightning_fas.tracking.charts import build_workspace
from lightning_fas.training.config import CONFIGS
from lightning_fas.training.stages import Resumable

BLOCK, HEADER = 32768, 7


@dataclass
class OfflineRun:
    info: object = None
    values: dict = field(default_factory=dict)
    history: list = field(default_factory=list)


def records(file):
    """The protobuf records of a .wandb file, which is a LevelDB log."""
    data, at, parts = file.read_bytes(), HEADER, b""
    while at + HEADER <= len(data):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        parts += data[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (1, 4):
            yield Record.FromString(parts)
            parts = b""


def read_runs(folder):
    wandb.teardown()
    runs = []
    for file in sorted(folder.glob("**/offline-run-*/*.wandb")):
        run = OfflineRun()
        for record in records(file):
            run.info = record.run if record.HasField("run") else run.info
            for items in (record.history.item, record.summary.update):
                row = {i.key or i.nested_key[0]: json.loads(i.value_json) for i in items}
                run.values |= row
                run.history += [row] * record.HasField("history")
        runs.append(run)
    return runs


def panel_keys(workspace):
    keys = set()
    for panel in (panel for section in workspace.sections for panel in section.panels):
        found = list(getattr(panel, "metrics", ()))
        found += [getattr(panel, name) for name in ("x", "table_name") if hasattr(panel, name)]
        found += [panel.query["summaryTable"]["tableKey"]] if hasattr(panel, "query") else []
        assert found
        keys |= {*map(re.escape, found), getattr(panel, "metric_regex", None) or found[0]}
    return keys


def pictures(folder):
    return [file for file in folder.rglob("*") if file.suffix in (".png", ".jpg")]


@pytest.fixture(autouse=True)
def _no_account(monkeypatch, tmp_path):
    wandb.teardown()
    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    yield
    wandb.teardown()


def test_a_grid_logs_offline_all_that_the_dashboard_shows_and_no_face(cli, corpus, tiny, tmp_path):
    cli(
        *(
            "protocol",
            "--recipes",
            json.dumps([tiny["multi_branch"], tiny["ensemble"]]),
            "--run_dir",
            tmp_path,
        ),
        *("--cells", "[{sources: [C], target: M}]", "--data.root", corpus, "--observe_target"),
    )
    runs = read_runs(tmp_path)
    assert {run.info.run_group for run in runs} == {"grid"}
    assert sorted(run.info.job_type for run in runs) == [
        "table",
        "tiny_ensemble",
        "tiny_multi_branch",
    ]
    workspace = build_workspace("entity", "project")
    logged = {key for run in runs for key in run.values}
    shown = [set(filter(re.compile(key).fullmatch, logged)) for key in panel_keys(workspace)]
    assert [key for key, own in zip(panel_keys(workspace), shown, strict=True) if not own] == []
    assert {"train/smcl", "fusion/high", "gru-1.5/dev/loss"} <= set().union(*shown)
    assert "test/roc_table" in workspace._to_model().model_dump_json()
    single = next(run for run in runs if run.info.job_type == "tiny_multi_branch")
    result = json.loads(next(tmp_path.glob("tiny_multi_branch/**/result.json")).read_text())
    assert single.values["test/hter"] == result["hter"]
    assert single.values["observed/best_epoch_auc"] == result["observed"]["best_epoch"]["auc"]
    assert {"grid", "recipe", "target"} <= {item.key for item in single.info.config.update}
    assert not pictures(tmp_path)


def test_faces_are_logged_only_on_request(cli, fit_args, tmp_path):
    cli(*fit_args("multi_branch", tmp_path, "--wandb.faces", "true"))
    assert "test/mistakes" in read_runs(tmp_path)[0].values
    assert pictures(tmp_path / "wandb")


def test_a_resumed_fit_continues_its_run(cli, fit_args, tmp_path, monkeypatch):
    def stop(self, trainer, module):
        if trainer.current_epoch == 1:
            raise OSError("cut off")

    with monkeypatch.context() as patch:
        patch.setattr(Resumable, "on_train_epoch_start", stop)
        cli(*fit_args("multi_branch", tmp_path), fails=True)
    cli(*fit_args("multi_branch", tmp_path))
    runs = read_runs(tmp_path)
    assert len({run.info.run_id for run in runs}) == 1 and all(run.info.resume for run in runs)
    steps = [row["trainer/global_step"] for run in runs for row in run.history if "dev/loss" in row]
    assert steps == [1, 3]


def test_online_without_a_login_warns_and_logs_offline(cli, fit_args, tmp_path):
    del os.environ["WANDB_DATA_DIR"]
    warning = cli(*fit_args("multi_branch", tmp_path, "--config", "wandb")).err
    assert "wandb login" in warning and f"wandb sync {tmp_path / 'wandb'}" in warning
    assert any((tmp_path / "wandb/artifacts/staging").iterdir())
    assert "WANDB_DATA_DIR" not in os.environ
    assert "test/hter" in read_runs(tmp_path)[0].values
    assert "wandb login" in cli("dashboard", fails=True).err


def test_a_logger_that_fails_mid_run_costs_no_result(cli, fit_args, runs, tmp_path, monkeypatch):
    calls = []

    def log(self, *args, **kwargs):
        calls.append(args)
        if len(calls) > 2:
            raise ConnectionError("the service is gone")

    monkeypatch.setattr(wandb.Run, "log", log)
    assert "the service is gone" in cli(*fit_args("multi_branch", tmp_path)).err
    for name in ("scores-dev.csv", "scores-test.csv", "result.json"):
        assert (tmp_path / name).read_text() == (runs["multi_branch"] / name).read_text()


def test_a_sweeps_trial_logs_its_objective_under_the_agents_id(
    cli, fit_args, tmp_path, monkeypatch
):
    sweep = yaml.safe_load((CONFIGS / "sweeps/learning_rate.yaml").read_text())
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    monkeypatch.setenv("WANDB_MODE", "offline")
    for trial in ("first", "repeat"):
        monkeypatch.setenv("WANDB_RUN_ID", trial)
        cli(*fit_args("multi_branch", tmp_path))
        wandb.teardown()
    history = json.loads((tmp_path / "result.json").read_text())["stages"]["training"]["history"]
    best = pytest.approx(min(epoch["dev/loss"] for epoch in history), abs=1e-6)
    logged = {run.info.run_id: run.values[sweep["metric"]["name"]] for run in read_runs(tmp_path)}
    assert logged == {"first": best, "repeat": best}
