"""result.json: a model's figures on one split, and the versions that produced them."""

import json
import logging
import platform
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2

from data_modules.cache.store import Video
from data_modules.catalog.records import DEV
from data_modules.datamodule import AntiSpoofingData
from data_modules.storage.files import write_text
from lightning_fas import __version__
from lightning_fas.evaluation.metrics import summarise
from lightning_fas.evaluation.summary import to_json
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.checkpoint import NO_SCORES
from lightning_fas.runs.folder import (
    DEV_SCORES,
    FORMAT_VERSION,
    RESULT,
    TEST_SCORES,
    RunFolder,
)
from lightning_fas.runs.identity import videos_identity
from lightning_fas.training.scoring import score_split
from lightning_fas.training.trainers import is_main_process

log = logging.getLogger(__name__)

PACKAGES = ("torch", "pytorch-lightning", "timm", "kornia", "numpy", "pillow", "av")


def unusable(videos: Mapping[str, Sequence[Video]]) -> list[dict[str, str]]:
    return [
        {
            "split": split,
            "dataset": video.record.dataset,
            "path": video.record.path,
            "label": video.record.label,
            "reason": video.reason,
        }
        for split, members in videos.items()
        for video in members
        if video.problem
    ]


def score_and_record(
    model: AntiSpoofingModule,
    data: AntiSpoofingData,
    split: str,
    trainer: Mapping[str, Any],
    folder: RunFolder,
    **facts: Any,
) -> dict[str, Any]:
    """Score a prepared split at the model's threshold; write its score file, then the result."""
    videos, record = data.videos[split], model.training_record
    training = record.training
    scored = score_split(model, data, split, trainer, folder) if videos else None
    scores = scored.parts if scored else dict.fromkeys(record.dev, NO_SCORES)
    simulated = training["simulated"] or any(dataset.simulated for dataset in data.datasets)
    parts = {
        name: summarise(record.dev[name], scores[name], record.dev[name].eer_threshold)
        for name in model.part_names
    }
    result = {
        **summarise(record.dev[""], scores[""], model.threshold),
        "format_version": FORMAT_VERSION,
        "target": data.target and data.target.name,
        "scored_split": split,
        "scored_videos": videos_identity(videos) if videos else None,
        **training,
        "world_size": max((stage["world_size"] for stage in record.stages.values()), default=1),
        "simulated": simulated,
        "complete_benchmarks": not simulated
        and training["complete_benchmarks"]
        and all(dataset.complete for dataset in data.datasets),
        "split": training["split"] | {"test": data.splits.rule.get("test")},
        **({"base_models": parts} if parts else {}),
        "unusable": unusable(data.videos),
        **facts,
        **provenance(),
    }
    if result["auc"] < 0.5:
        log.warning("AUC is under 0.5: the labels may be swapped in the sources or the target.")
    if is_main_process():
        if scored:
            name = DEV_SCORES if split == DEV else TEST_SCORES
            scored.score_file(simulated).write(folder.path / name)
        write_text(folder.path / RESULT, to_json(result))
    return json.loads(to_json(result))


def provenance() -> dict[str, Any]:
    versions = {"lightning-fas": __version__} | {name: version(name) for name in PACKAGES}
    versions |= {"opencv": cv2.__version__, "python": platform.python_version()}
    return {"versions": versions, "git_commit": _commit()}


def _commit() -> str | None:
    """Ours, when run from a checkout; never that of a project that we are installed in."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    return done.stdout.strip() or None
