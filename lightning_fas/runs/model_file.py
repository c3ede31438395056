"""Writing model.ckpt, and loading it or any Trainer's checkpoint without running its code."""

import hashlib
import math
from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from typing import Any

import pytorch_lightning
import torch

from data_modules.errors import InputError
from lightning_fas import modules
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.building import build, class_paths
from lightning_fas.modules.checkpoint import damaged, read_checkpoint, save_tensors
from lightning_fas.modules.scoring import NO_THRESHOLD
from lightning_fas.runs.formats import OUR_DETECTORS, is_onnx

ARGUMENTS = ("init_args", "dict_kwargs")
OUR_CLASSES = {
    *OUR_DETECTORS,
    *(
        f"{modules.__name__}.{name}"
        for name, kind in vars(modules).items()
        if isinstance(kind, type) and AntiSpoofingModule in kind.__mro__[1:]
    ),
}
"""They take plain values only. For an argument that takes a class, the parser imports any text."""


def save_model(model: AntiSpoofingModule, path: Path) -> None:
    """A Lightning checkpoint without the state of training."""
    version = pytorch_lightning.__version__
    content = {"state_dict": model.state_dict(), "pytorch-lightning_version": version}
    model.on_save_checkpoint(content)
    save_tensors(content, path)


def load_model(path: str | Path, trust: Collection[str] = ()) -> AntiSpoofingModule:
    """Only our classes are built, and those in `trust` modules."""
    content = read_model_file(path := Path(path))
    if math.isnan(content["threshold"]):
        raise InputError(f"{path}: {NO_THRESHOLD}")
    config, facts = content["config"], content["training"]
    if not isinstance(config.get("data"), dict) or "sources" not in facts:
        raise InputError(f"{path} has no record of its training. Train it with the ddp strategy.")
    _require_trust(path, config.get("model"), trust)
    if detector := config["data"].get("detector"):
        _require_trust(path, detector, trust)
    with torch.random.fork_rng(devices=[]):
        model = build(AntiSpoofingModule, config["model"])
    if "model_id" not in facts:  # A plain Trainer wrote it.
        facts |= {"recipe": type(model).__name__, "model_id": file_hash(path)}
    load_weights(model, content, path)
    return model.eval()


def load_weights(model: AntiSpoofingModule, content: dict[str, Any], path: Path) -> None:
    """Give `model` the weights, the threshold and the record in a checkpoint's `content`."""
    try:
        model.on_load_checkpoint(content)
        model.load_state_dict(content["state_dict"])
    except RuntimeError as error:
        raise InputError(f"{path} does not fit the model: {str(error)[:500]}") from error


def read_model_file(path: Path) -> dict[str, Any]:
    if is_onnx(path):
        raise InputError(
            f"{path} is an ONNX file, which only predict and robustness take. This command needs "
            "the checkpoint that it was exported from."
        )
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Give the model.ckpt of a run folder.")
    return read_checkpoint(path)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def is_calibrated(path: Path) -> bool:
    """Whether `path` is a model file that `calibrate` wrote."""
    try:
        return "calibration" in read_model_file(path)["training"]
    except InputError:
        return False


def _require_trust(path: Path, spec: Any, trust: Collection[str]) -> None:
    """`spec` must have the one form in which every class that it names can be seen."""
    if not (isinstance(spec, dict) and isinstance(spec.get("class_path"), str)):
        raise damaged(path)
    arguments = {key: value for key, value in spec.items() if key != "class_path"}
    if not all(k in ARGUMENTS and isinstance(v, dict) for k, v in arguments.items()):
        raise damaged(path)
    for name in class_paths(spec):
        module = name.rpartition(".")[0]
        if name not in OUR_CLASSES and module not in trust:
            raise InputError(
                f"{path} needs the class {name}, and importing it runs its code. If you trust "
                f"that code, add --trust {module}."
            )
        try:
            import_module(module)
        except ImportError as error:
            raise InputError(f"{path} needs {module}, which cannot be imported: {error}") from error
