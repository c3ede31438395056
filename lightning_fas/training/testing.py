"""Scoring a dataset with a trained model."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data_modules.catalog.records import DEV, TEST
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.storage.files import write_text
from lightning_fas.evaluation.score_files import ScoreFile
from lightning_fas.runs import folder as run_folder
from lightning_fas.runs.folder import RunFolder
from lightning_fas.runs.identity import videos_identity
from lightning_fas.runs.model_file import ModelFile
from lightning_fas.training.leaks import leak_error
from lightning_fas.training.ranks import held_by_main, on_main, require_same
from lightning_fas.training.results import score_and_record
from lightning_fas.training.scoring import prepare_on_all

CLAIM = ".scoring.json"
"""Says whose score files these are, until the result does."""


def score_target(
    saved: ModelFile, run_dir: Path, data: Mapping[str, Any], trainer: Mapping[str, Any]
) -> dict[str, Any]:
    """Score `data["target"]`. `data` changes the model's own data settings."""
    stored = saved.config["data"]
    settings = {**stored, **data, "sources": []}
    if settings["target"] is None:
        raise InputError("Name the dataset to score with --data.target.")
    module = AntiSpoofingData(**settings)
    assert module.target is not None
    if stored["target"] in stored["sources"] and module.target.name in saved.training["sources"]:
        module.source_names = [settings["target"]]  # Its test split, as in training.
    module.set_inputs(saved.inputs)
    prepare_on_all(module, (TEST,))
    seen = set(saved.seen)
    if leaks := [str(video.record) for video in module.test if video.digest in seen]:
        raise leak_error(leaks)
    return _score(saved, module, TEST, trainer, RunFolder(run_dir))


def score_dev(
    saved: ModelFile, run_dir: Path, data: Mapping[str, Any], trainer: Mapping[str, Any]
) -> dict[str, Any]:
    """Score the dev set of the model's sources."""
    settings = {**saved.config["data"], **data}
    if settings["target"] not in settings["sources"]:
        settings["target"] = None
    module = AntiSpoofingData(**settings)
    module.set_inputs(saved.inputs)
    prepare_on_all(module, (DEV,))
    return _score(saved, module, DEV, trainer, RunFolder(run_dir))


def _score(
    saved: ModelFile,
    data: AntiSpoofingData,
    split: str,
    trainer: Mapping[str, Any],
    folder: RunFolder,
) -> dict[str, Any]:
    require_same(saved.training["model_id"], "their models")
    mine = {
        "model_id": saved.training["model_id"],
        "threshold": saved.model.threshold,
        "scored_split": split,
        "scored_videos": videos_identity(data.videos[split]),
    }
    with held_by_main(folder.locked()):
        facts = on_main(lambda: _claim(folder, mine, saved))
        result = score_and_record(saved, data, split, trainer, folder, **facts)
        on_main((folder.path / CLAIM).unlink)
    return result


def _claim(folder: RunFolder, mine: Mapping[str, Any], saved: ModelFile) -> dict[str, Any]:
    """A folder's result is replaced only by this model's on the same videos, or on its first.

    Returns what the new result keeps of the old.
    """
    old = folder.read(run_folder.RESULT) or {}
    if old:
        stored = old | {"scored_videos": old.get("scored_videos") or mine["scored_videos"]}
        if any(stored.get(key) != value for key, value in mine.items()):
            raise InputError(
                f"{folder.path} holds the result of another model or other videos. Choose another "
                "--run_dir."
            )
    elif folder.read(CLAIM) != mine:
        for name in (run_folder.IDENTITY, *run_folder.OUTPUTS):
            if (folder.path / name).exists():
                raise InputError(
                    f"{folder.path} holds another run's {name}. Set another --run_dir."
                )
    write_text(folder.path / CLAIM, json.dumps(mine))
    if not (folder.path / run_folder.DEV_SCORES).exists():
        _stored_dev_scores(saved).write(folder.path / run_folder.DEV_SCORES)
    kept = ("unusable", "test_copies_of_training") if old.get("scored_videos") else ()
    return {key: old[key] for key in kept if key in old}


def _stored_dev_scores(saved: ModelFile) -> ScoreFile:
    dev = saved.dev[""]
    assert dev.attack_types is not None
    columns = zip(dev.is_live.tolist(), dev.attack_types.tolist(), dev.values.tolist(), strict=True)
    simulated = {"simulated": True} if saved.training["simulated"] else {}
    return ScoreFile(
        [
            {"is_bonafide": is_live, "attack_type": attack_type, "score": score, **simulated}
            for is_live, attack_type, score in columns
        ]
    )
