"""A stage's files, written whole or not at all, and read by the main rank for all."""

from pathlib import Path
from typing import Any

from pytorch_lightning.plugins import TorchCheckpointIO

from data_modules.errors import InputError
from lightning_fas.runs.model_file import read_tensors, save_tensors
from lightning_fas.training.ranks import on_main


def load_tensors(path: Path) -> dict[str, Any] | None:
    """The file's content, if it exists."""
    return on_main(lambda: _read(path) if path.exists() else None)


def _read(path: Path) -> dict[str, Any]:
    if (content := read_tensors(path)) is None:
        raise InputError(f"{path} is damaged. Delete it and run the command again.")
    return content


class StageCheckpoints(TorchCheckpointIO):
    """Gives a Trainer the resume point that was already read, so that no node needs the file."""

    def __init__(self, resume_point: dict[str, Any] | None) -> None:
        self.resume_point = resume_point

    def load_checkpoint(self, *_: Any, **__: Any) -> dict[str, Any]:
        point, self.resume_point = self.resume_point, None
        assert point is not None
        return point

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        save_tensors(checkpoint, Path(path))
