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
