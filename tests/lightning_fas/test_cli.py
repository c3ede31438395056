import re
import subprocess
import sys

import pytest

from data_modules.progress import SECONDS_BETWEEN_LINES, progress_bar
from lightning_fas.cli import COMMANDS
from lightning_fas.protocols.grid import load_grid


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    assert f"python -m lightning_fas {command}" in cli(command, "--help").out


def test_the_help_of_fit_starts_with_options_that_exist(cli):
    first, rest = cli("fit", "--help").out.split("Every option follows.")
    options = [line.split()[0] for line in first.splitlines() if line.startswith("  --")]
    assert len(options) == 12 and len(first.splitlines()) < 20 and "--data.sources" in options
    assert all(option in rest for option in options)


def test_a_log_gets_a_rare_plain_line_in_place_of_a_bar(capsys):
    with progress_bar("Preparing", 1000, "image") as bar:
        for done in range(1000):
            bar.last_print_t -= SECONDS_BETWEEN_LINES * (done == 499)
            bar.update()
    half, whole = capsys.readouterr().err.removesuffix("\n").split("\n")
    assert re.fullmatch(r"Preparing: 50%, image 500 of 1000, after [\d:]+, up to [\d:]+ left", half)
    assert re.fullmatch(r"Preparing: 100%, image 1000 of 1000, after [\d:]+", whole)


def test_quick_commands_do_not_import_torch(corpus, runs):
    scores = [str(runs["ensemble"] / f"scores-{split}.csv") for split in ("dev", "test")]
    calls = [["index", str(corpus / "msu_mfsd")], ["evaluate", *scores], ["cache"]]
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
        (b"[data]", "keys and values"),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_grid_reads_alike_however_it_was_saved(tmp_path, encoding):
    text = "recipes: [ensemble]\r\nleave_one_out: [café, Zürich]\r\ndata:\r\nvariants:\r\n"
    (file := tmp_path / "grid.yaml").write_bytes(text.encode(encoding))
    runs = load_grid([str(file)]).runs(tmp_path)
    assert [run.config.settings["data"]["target"] for run in runs] == ["café", "Zürich"]
    assert runs[0].config.settings["data"]["batch_size"] == 32


@pytest.mark.parametrize("command", ["fit", "protocol"])
@pytest.mark.parametrize(
    ("section", "key"), [("data", "batch_size"), ("trainer", "max_steps"), ("model", "folds")]
)
def test_an_empty_value_is_named(cli, corpus, tiny, tmp_path, command, section, key):
    (config := tmp_path / "mine.yaml").write_text(f"{section}:\n  {key}:\n")
    own = {
        "fit": ("-c", tiny["ensemble"], "--data.sources", "[C]"),
        "protocol": ("--recipes", tiny["ensemble"], "--leave_one_out", "[C, M]"),
    }
    places = ("--data.root", corpus, "--run_dir", tmp_path / "run")
    assert (
        f"The setting {key} of"
        in cli(command, *own[command], "-c", config, *places, fails=True).err
    )
