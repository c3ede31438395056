"""Pretrained models are kept in one movable folder, and what it lacks is fetched or listed."""

import hashlib
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from threading import Thread
from typing import Protocol

from platformdirs import user_cache_path

from data_modules.errors import InputError

PATIENCE = 10.0
"""Seconds for a source to answer. A cluster's firewall often drops packets without a word."""
SILENT = "its source does not answer"


class SourceError(Exception):
    """Why a source cannot give a model, in a few words."""


class Download(Protocol):
    """A frozen dataclass that names a pretrained model. Its `str` is for the user."""

    def __hash__(self) -> int: ...

    def find(self) -> Path | None:
        """Its file in the models folder, if that is there."""

    def check_reachable(self) -> None:
        """Raise `SourceError` unless the source answers. Unlike `download`, never retry."""

    def download(self) -> Path: ...


def models_folder() -> Path:
    folder = os.environ.get("FAS_MODELS") or user_cache_path("lightning_fas") / "models"
    return Path(folder).expanduser()


def verified(path: Path, sha256: str) -> Path:
    if hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
        raise InputError(f"{path} is not the published file. Delete or reinstall it.")
    return path


def fetch(models: Iterable[Download]) -> list[Path]:
    """The models' files. The network is used only for those that are not on disk."""
    files = {model: model.find() for model in models}
    missing = [model for model, file in files.items() if file is None]
    failures = _unreachable(missing)
    for model in (model for model in missing if model not in failures):
        try:
            files[model] = model.download()
        except SourceError as error:
            failures[model] = str(error)
    if failures:
        listing = "".join(f"  {model}: {reason}\n" for model, reason in failures.items())
        raise InputError(
            f"These pretrained models are not in {models_folder()} and cannot be downloaded:\n"
            f"{listing}On a machine with network, run 'python -m lightning_fas download' with the "
            "same --config. Copy the folder that it fills, and set $FAS_MODELS to the copy."
        )
    return list(filter(None, files.values()))


def _unreachable(models: Sequence[Download]) -> dict[Download, str]:
    """Why each source is unreachable. It takes threads, as no socket timeout covers DNS."""
    reasons = dict.fromkeys(models, SILENT)

    def check_reachable(model: Download) -> None:
        try:
            model.check_reachable()
            reasons[model] = ""
        except SourceError as error:
            reasons[model] = str(error)

    threads = [Thread(target=check_reachable, args=[model], daemon=True) for model in models]
    deadline = time.monotonic() + PATIENCE
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(deadline - time.monotonic())
    return {model: reason for model, reason in reasons.items() if reason}
