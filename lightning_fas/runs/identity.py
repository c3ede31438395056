"""What a result depends on: settings, data and code, but not where or how fast it ran."""

import hashlib
import importlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from data_modules import transforms
from data_modules.cache.store import Video
from data_modules.storage.digests import digest_of
from lightning_fas import losses, modules, networks
from lightning_fas.modules.building import class_paths
from lightning_fas.training.trainers import HARDWARE

INCIDENTAL = {
    # The datasets count by their content.
    "data": ("sources", "target", "root", "target_split", "depth_dir", "num_workers"),
    "trainer": (
        *HARDWARE,
        "sync_batchnorm",
        "logger",
        "log_every_n_steps",
        "enable_progress_bar",
        "enable_model_summary",
        "enable_autolog_hparams",
        "enable_checkpointing",
        "default_root_dir",
        "num_sanity_val_steps",
        "profiler",
        "max_time",
    ),
}


# Beside its own packages, what decides the pixels that a model sees and the weights that it keeps.
OTHER_CODE = ("data_modules.faces.crops", "data_modules.segments.distillation")


def settings_identity(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that matter, by their dotted names."""
    kept = {key: value for key, value in settings.items() if key != "wandb"}
    for section, names in INCIDENTAL.items():
        kept[section] = {key: v for key, v in settings[section].items() if key not in names}
    return dict(_flatten(kept))


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, prefix if key == "init_args" else f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def videos_identity(videos: Sequence[Video]) -> str:
    """Covers names, labels and bytes, but not what the dataset's folder is called."""
    domains: dict[str, int] = {}
    rows = []
    for video in videos:
        r = video.record
        domain = domains.setdefault(r.dataset, len(domains))
        rows.append(
            [domain, r.path, r.label, r.subject, r.attack_type, r.boxes, r.extra, video.digest]
        )
    return f"{len(videos)} videos, {digest_of(rows)[:12]}"


def code_identity(settings: Mapping[str, Any]) -> dict[str, str]:
    """Hashes of the code that makes a model, and of the user's own classes."""
    files = {}
    for package in (networks, losses, modules, transforms):
        for file in Path(package.__path__[0]).glob("*.py"):
            files[f"{package.__name__}.{file.stem}"] = file
    for name in OTHER_CODE:
        files[name] = Path(str(importlib.import_module(name).__file__))
    for name in class_paths({key: value for key, value in settings.items() if key != "trainer"}):
        module = importlib.import_module(name.rpartition(".")[0])
        if not module.__name__.startswith("lightning_fas.") and module.__file__:
            files[module.__name__] = Path(module.__file__)
    return {
        f"the code of {name}": hashlib.sha256(file.read_bytes()).hexdigest()[:12]
        for name, file in sorted(files.items())
    }
