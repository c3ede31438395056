"""A run's folder: continued when nothing has changed, and never mixed with another run."""

import json
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_modules.catalog.records import DEV, TEST
from data_modules.errors import InputError
from data_modules.storage.files import owned, write_text

FORMAT_VERSION = 1
CONFIG, MODEL, RESULT, IDENTITY = "config.yaml", "model.ckpt", "result.json", "identity.json"
DEV_SCORES, TEST_SCORES, STAGES = "scores-dev.csv", "scores-test.csv", "stages"
EMBEDDINGS = {DEV: "embeddings-dev.npz", TEST: "embeddings-test.npz"}
OUTPUTS = (RESULT, TEST_SCORES, MODEL, DEV_SCORES, *EMBEDDINGS.values())
STAGE_LIST = "stages.json"
REPORT, FIGURES = "report.html", "report-figures"


class ChangedError(InputError):
    """The folder holds the work of another run."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def replacement(self) -> "RunFolder":
        """Where a new run is made while this folder's result stands."""
        return RunFolder(self.path / ".replacement")

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> dict[str, Any] | None:
        """One of the folder's JSON files, if it exists."""
        file = self.path / name
        if not file.is_file():
            return None
        try:
            content = dict(json.loads(file.read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"{file} is damaged. Delete it and run the command again.") from None
        if content.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{file} was written by a newer release. Upgrade lightning_fas.")
        return content

    def write(self, name: str, content: Mapping[str, Any]) -> None:
        write_text(self.path / name, json.dumps(content, indent=2) + "\n")

    def refuse_other_work(
        self, stored: Mapping[str, Any] | None, wanted: Mapping[str, Any], remedy: str = ""
    ) -> None:
        """`stored` says whose work the folder holds. If nothing says so, it must hold none."""
        if stored is None:
            if found := next(filter(self.has, (*OUTPUTS, CONFIG, IDENTITY)), None):
                raise ChangedError(
                    f"{self.path} holds a {found} that this command did not write. Choose another "
                    "--run_dir."
                )
        elif changes := differences(stored, wanted):
            raise ChangedError(
                "\n".join([f"{self.path} holds a run that differs from this one:", *changes[:12]])
                + f"\nChoose another --run_dir{remedy}."
            )

    def clear(self) -> None:
        """Delete a run's outputs, the result first. Anything else in the folder stays."""
        for name in (*OUTPUTS, REPORT):
            (self.path / name).unlink(missing_ok=True)
        shutil.rmtree(self.path / FIGURES, ignore_errors=True)

    def take_replacement(self) -> None:
        """Move the finished replacement in. After a kill, it is still there to be finished."""
        new = self.replacement
        self.clear()
        for name in (CONFIG, STAGE_LIST, IDENTITY):
            write_text(self.path / name, (new.path / name).read_text(encoding="utf-8"))
        for name in filter(new.has, reversed(OUTPUTS)):
            (new.path / name).replace(self.path / name)
        shutil.rmtree(new.path)

    def stage_names(self) -> list[str]:
        """The stages that the run uses, which in a grid it may share with others."""
        return (self.read(STAGE_LIST) or {}).get(STAGES, [])

    def locked(self) -> AbstractContextManager[None]:
        return owned(self.path, wait=False, notice=f"Another process is running in {self.path}.")


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    changed = [key for key in sorted({*stored, *wanted}) if stored.get(key) != wanted.get(key)]
    return [f"  {key}: {stored.get(key)} -> {wanted.get(key)}" for key in changed]
