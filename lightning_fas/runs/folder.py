"""A run's folder: continued when nothing has changed, and never mixed with another run."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_modules.catalog.records import DEV, TEST
from data_modules.errors import InputError
from data_modules.storage.files import write_text
from data_modules.storage.locks import owned
from lightning_fas.tracking.session import RUN_ID

FORMAT_VERSION = 1
CONFIG, MODEL, RESULT, IDENTITY = "config.yaml", "model.ckpt", "result.json", "identity.json"
DEV_SCORES, TEST_SCORES, STAGES = "scores-dev.csv", "scores-test.csv", "stages"
OUTPUTS = (RESULT, TEST_SCORES, MODEL, DEV_SCORES)
STAGE_LIST = "stages.json"
REPORT, FIGURES = "report.html", "report-figures"
EMBEDDINGS = {DEV: "embeddings-dev.npz", TEST: "embeddings-test.npz"}


class ChangedError(InputError):
    """The folder holds the work of another run."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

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

    def check(self, identity: Mapping[str, Any], stages: Path) -> None:
        """Refuse a folder that holds work done with other settings, data or code."""
        stored = self.read(IDENTITY)
        found = [name for name in (*OUTPUTS, CONFIG) if (self.path / name).exists()]
        if stored is None and found:
            raise ChangedError(
                f"{self.path} holds a {found[0]} that fit did not write. Choose another --run_dir."
            )
        weights = (file for name in self.stage_names() for file in (stages / name).glob("*.*pt"))
        has_work = set(found) - {CONFIG} or any(weights)
        if stored is not None and has_work and stored != identity:
            changes = [
                f"  {key}: {stored.get(key)} -> {identity.get(key)}"
                for key in sorted({*stored, *identity})
                if stored.get(key) != identity.get(key)
            ]
            raise ChangedError(
                "\n".join([f"{self.path} holds a run that differs from this one:", *changes[:12]])
                + "\nChoose another --run_dir, or add --restart to discard that run."
            )

    def clear(self) -> None:
        """Delete a run's own files, the result first. Anything else in the folder stays."""
        if (self.path / IDENTITY).exists():
            for name in (*OUTPUTS, *EMBEDDINGS.values(), REPORT, RUN_ID, STAGE_LIST):
                (self.path / name).unlink(missing_ok=True)
            for name in (STAGES, FIGURES):
                shutil.rmtree(self.path / name, ignore_errors=True)

    def claim(self, identity: Mapping[str, Any], stages: Path, places: Sequence[Path]) -> None:
        self.check(identity, stages)
        names = [place.relative_to(stages).as_posix() for place in places]
        for name, content in ((IDENTITY, identity), (STAGE_LIST, {STAGES: names})):
            write_text(self.path / name, json.dumps(content, indent=2) + "\n")

    def stage_names(self) -> list[str]:
        """The stages that the run uses, which in a grid it may share with others."""
        return (self.read(STAGE_LIST) or {}).get(STAGES, [])

    def locked(self) -> AbstractContextManager[None]:
        return owned(self.path, wait=False, notice=f"Another process is running in {self.path}.")
