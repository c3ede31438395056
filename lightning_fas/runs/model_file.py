"""model.ckpt: weights, settings and threshold as plain values, safe to take from a stranger."""

import errno
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data_modules.errors import InputError
from data_modules.inputs import Inputs
from data_modules.storage.files import atomic
from lightning_fas import modules
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.modules.base import AntiSpoofingModule
from lightning_fas.modules.building import build, class_paths

FORMAT_VERSION = 1
ONNX_SUFFIX = ".onnx"
ARGUMENTS = ("init_args", "dict_kwargs")
CONTENT = {
    "threshold": float,
    "dev_is_live": torch.Tensor,
    **dict.fromkeys(("state_dict", "config", "dev_scores", "training"), dict),
    **dict.fromkeys(("dev_attack_types", "seen", "calibrated_on"), list),
}
OUR_CLASSES = {
    f"{modules.__name__}.{name}"
    for name in modules.__all__
    if getattr(modules, name) in AntiSpoofingModule.__subclasses__()
}
"""They take plain values only. For an argument that takes a class, the parser imports any text."""


@dataclass
class ModelFile:
    """A trained model, with what is needed to judge and reuse it."""

    model: AntiSpoofingModule
    config: dict[str, Any]
    """The settings of its run; `model` there includes the preprocessing."""
    dev: dict[str, Scores]
    """Dev scores of the model, under "", and of each of its parts. No names are kept."""
    training: dict[str, Any]
    """What result.json says of the training, and under `calibration` of a threshold set later."""
    seen: list[str]
    """Content hashes of its training, dev and calibration videos, on which it is never tested."""
    calibrated_on: list[str] = field(default_factory=list)
    """Those of `seen` that only set the threshold."""

    @property
    def inputs(self) -> Inputs:
        """Without cached features, which need the published backbone where the file has its own."""
        return replace(self.model.inputs, encoder=None)

    def save(self, path: Path) -> None:
        dev = self.dev[""]
        assert dev.attack_types is not None
        content = {
            "format_version": FORMAT_VERSION,
            "state_dict": self.model.state_dict(),
            "threshold": self.model.threshold,
            "config": self.config,
            "dev_scores": {name: torch.tensor(part.values) for name, part in self.dev.items()},
            "dev_is_live": torch.tensor(dev.is_live),
            "dev_attack_types": dev.attack_types.tolist(),
            "training": self.training,
            "seen": self.seen,
            "calibrated_on": self.calibrated_on,
        }
        save_tensors(content, path)

    @classmethod
    def load(cls, path: str | Path, trust: Collection[str] = ()) -> "ModelFile":
        """Load without running code: only our classes are built, and those in `trust` modules."""
        content = _read(Path(path))
        spec = _trusted_spec(Path(path), content["config"], trust)
        with torch.random.fork_rng(devices=[]):
            model = build(AntiSpoofingModule, spec)
        try:
            model.load_state_dict(content["state_dict"])
        except RuntimeError as error:
            raise InputError(f"{path} does not fit the code of its model: {error}") from error
        model.threshold = content["threshold"]
        is_live, types = content["dev_is_live"].numpy(), np.array(content["dev_attack_types"])
        dev = {n: Scores(part.numpy(), is_live, types) for n, part in content["dev_scores"].items()}
        seen = content["seen"], content["calibrated_on"]
        return cls(model.eval(), content["config"], dev, content["training"], *seen)


def is_onnx(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ONNX_SUFFIX


def is_calibrated(path: Path) -> bool:
    """Whether `path` is a model file that `calibrate` wrote."""
    try:
        return "calibration" in _read(path)["training"]
    except InputError:
        return False


def check_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade lightning_fas."
        )


def save_tensors(content: dict[str, Any], path: Path) -> None:
    # Through a Python file, a full disk is an OSError and the bytes do not depend on the name.
    with atomic(path) as temporary, temporary.open("wb") as file:
        torch.save(content, file)


def read_tensors(path: Path) -> dict[str, Any] | None:
    """None if the file is damaged. Failing to reach it is an OSError, as it may be whole."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # Unpickling stray bytes can raise anything.
        # In a cut file, torch seeks to before the start.
        if isinstance(error, OSError) and error.errno != errno.EINVAL:
            raise
        return None


def _read(path: Path) -> dict[str, Any]:
    if is_onnx(path):
        raise InputError(
            f"{path} is an ONNX file, which only predict takes. This command needs the checkpoint "
            "that it was exported from."
        )
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Give the model.ckpt of a run folder.")
    content = read_tensors(path) or {}
    if not isinstance(version := content.get("format_version"), int):
        raise _damaged(path)
    check_version(path, version, FORMAT_VERSION)
    if not all(isinstance(content.get(key), kind) for key, kind in CONTENT.items()):
        raise _damaged(path)
    return content


def _trusted_spec(path: Path, config: dict[str, Any], trust: Collection[str]) -> dict[str, Any]:
    """The model's settings, in the one form in which every class that they name can be seen."""
    spec = config.get("model")
    if not (isinstance(spec, dict) and isinstance(spec.get("class_path"), str)):
        raise _damaged(path)
    arguments = {key: value for key, value in spec.items() if key != "class_path"}
    if not all(k in ARGUMENTS and isinstance(v, dict) for k, v in arguments.items()):
        raise _damaged(path)
    for name in class_paths(spec):
        module = name.rpartition(".")[0]
        if name not in OUR_CLASSES and module not in trust:
            raise InputError(
                f"{path} needs the class {name}, and importing it runs its code. If you trust "
                f"that code, add --trust {module}."
            )
    return spec


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or is not a model.ckpt written by fit.")
