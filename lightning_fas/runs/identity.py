"""What a result depends on: settings, data and code, but not where or how fast it ran."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from data_modules.cache.store import Video
from data_modules.storage.digests import digest_of
from data_modules.storage.fingerprints import OUR_PACKAGES, code_hashes, source_file
from lightning_fas import __version__
from lightning_fas.modules.building import class_paths

CODE, RELEASE = "the code of ", "the release"
OBSERVE = "observe_target"
HARDWARE = ("accelerator", "devices", "num_nodes", "strategy", "plugins")
NO_SETTINGS = ("wandb", "run_dir", "restart", "init_from")  # The last counts by its content.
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
PRESENTATION = ("explanations", "probes", "summary", "conventions", "score_files", "leaks")
"""Our modules that a model imports, and that decide no weight or score."""


def settings_identity(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that matter, by their dotted names."""
    kept = {key: value for key, value in settings.items() if key not in NO_SETTINGS}
    for section, names in INCIDENTAL.items():
        kept[section] = {key: v for key, v in settings[section].items() if key not in names}
    kept[OBSERVE] = settings.get(OBSERVE) or None  # Off is as if it were not there.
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
    """Hashes of the code of the classes in `settings`, and of all that it imports."""
    own = [*class_paths({key: value for key, value in settings.items() if key != "trainer"})]
    callbacks = class_paths(settings["trainer"]["callbacks"])
    model_package = settings["model"]["class_path"].partition(".")[0]  # It may be installed.
    hashes = code_hashes([*own, *callbacks], [model_package], _is_presentation)
    return {RELEASE: __version__} | {CODE + module: digest for module, digest in hashes.items()}


def _is_presentation(module: str) -> bool:
    return module.startswith("lightning_fas.") and module.rpartition(".")[2] in PRESENTATION


def as_of_today(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """A finished run's `stored` identity. If an earlier release made it, our code is no change."""
    if stored.get(RELEASE) == __version__:
        return dict(stored)
    today = {key: value for key, value in stored.items() if not key.startswith(CODE)}
    today[RELEASE] = __version__
    for key in (key for key in wanted if key.startswith(CODE)):
        module = key.removeprefix(CODE)
        ours, file = module.partition(".")[0] in OUR_PACKAGES, source_file(module)
        whole_file = file and hashlib.sha256(file.read_bytes()).hexdigest()[:12]  # As 0.1.0 hashed.
        today[key] = wanted[key] if ours or stored.get(key) in (None, whole_file) else stored[key]
    return today
