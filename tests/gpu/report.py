"""The report of `make gpu-check`, which is meant to be attached to a bug."""

import getpass
import platform
import re
import socket
import time
from pathlib import Path

import torch

from data_modules.cores import usable_cores
from lightning_fas.training.results import provenance
from lightning_fas.training.trainers import fastest_precision

TRACEBACK_LINES = 60


def anonymous(text):
    """`text` without the user's name, the machine's, or the folders that may hold either."""
    folders = {Path(__file__).parents[2]: "CHECKOUT", Path.home(): "~"}
    for folder, name in folders.items():
        text = re.sub(rf"{re.escape(str(folder))}(?!\w)", name, text) if folder.name else text
    for private, name in ((socket.gethostname(), "HOST"), (getpass.getuser(), "USER")):
        text = re.sub(rf"(?<![^\W_]){re.escape(private)}(?![^\W_])", name, text)
    return text


class Report:
    """Written anew at each step, so that a crash or a hang leaves the name of its test."""

    def __init__(self, path, device):
        self.path, self.device, self.start = path, device, time.monotonic()
        self.rows, self.failures = {}, []
        facts = provenance()
        cards = range(torch.cuda.device_count() if device.type == "cuda" else 0)
        self.facts = {
            "Devices": ", ".join(map(card_facts, cards)) or "none: a rehearsal on the CPU",
            "Training precision": fastest_precision(device.type),
            "CUDA": torch.version.cuda,
            "System": f"{platform.system()} {platform.machine()}, {usable_cores()} cores",
            "Versions": ", ".join(f"{name} {each}" for name, each in facts["versions"].items()),
            "Commit": facts["git_commit"],
        }

    def pytest_runtest_logstart(self, nodeid):
        self._write(nodeid, "did not finish", "", "")

    def pytest_runtest_logreport(self, report):
        if report.failed:
            lines = report.longreprtext.splitlines()[-TRACEBACK_LINES:]
            self.failures += ["", f"## {report.head_line}", "", "```", *lines, "```"]
        if report.when == "call" or not report.passed:
            notes = "; ".join(f"{name}: {value}" for name, value in report.user_properties)
            notes = report.longrepr[2] if report.skipped else notes
            self._write(report.nodeid, report.outcome, f"{report.duration:.0f}", notes)

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.write_line(f"The report is in {self.path}.")

    def _write(self, test, *cells):
        self.rows[test.partition("::test_")[2]] = cells
        lines = [
            "# GPU check",
            "",
            "The clips are simulated and the weights untrained, so nothing here shows accuracy.",
            "",
            *(f"- {name}: {value}" for name, value in self.facts.items()),
            f"- Time: {time.monotonic() - self.start:.0f} s",
            "",
            "| Check | Outcome | Seconds | Measured |",
            "|---|---|--:|---|",
            *(f"| {' | '.join((name, *own))} |" for name, own in self.rows.items()),
            *self.failures,
        ]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(anonymous("\n".join(lines)) + "\n", encoding="utf-8")


def card_facts(index):
    card = torch.cuda.get_device_properties(index)
    return f"{card.name} ({card.total_memory >> 20} MiB, capability {card.major}.{card.minor})"
