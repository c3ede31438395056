import subprocess
import sys

import pytest

from lightning_fas.cli import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert f"python -m lightning_fas {command}" in cli(command, "--help").out


def test_quick_commands_do_not_import_torch(corpus, runs):
    scores = str(runs["ensemble"] / "scores-test.csv")
    calls = [["index", str(corpus / "msu_mfsd")], ["evaluate", scores, scores], ["cache"]]
    code = f"""
import sys
from lightning_fas.cli import main
assert [main(call) for call in {calls}] == [0, 0, 0]
assert not {{"torch", "cv2"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", ["fit", "protocol"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"data: {flip: 0}\ndata: {jitter: 0}", "'data' is given twice"),
        (b"data: {root: caf\xe9}", "not UTF-8"),
        (b"data: {root: 2026-13-45}", "not valid YAML"),
    ],
)
def test_an_ambiguous_or_broken_config_is_named(cli, tmp_path, command, content, cause):
    (config := tmp_path / "mine.yaml").write_bytes(content)
    error = cli(command, "--config", config, fails=True).err
    assert cause in error and "mine.yaml" in error


def test_a_users_own_callback_runs(cli, fit_args, tmp_path):
    args = fit_args("recommended", tmp_path, "--trainer.callbacks+", "ModelSummary")
    assert "HTER" in cli(*args).out
    assert "ModelSummary" in (tmp_path / "config.yaml").read_text()
