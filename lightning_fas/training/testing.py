"""Scoring a dataset with a trained model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data_modules.catalog.records import DEV, TEST
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from lightning_fas.evaluation.score_files import ScoreFile
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.leaks import refuse_leaks
from lightning_fas.runs.folder import DEV_SCORES, RESULT, RunFolder
from lightning_fas.runs.identity import videos_identity
from lightning_fas.training.ranks import held_by_main, on_main, require_same
from lightning_fas.training.results import score_and_record
from lightning_fas.training.scoring import prepare_on_all
from lightning_fas.training.workspace import new_data

CLAIM = ".scoring.json"
"""Says whose score files these are, until the result does."""


def score_target(
    model: AntiSpoofingModule,
    run_dir: Path,
    settings: Mapping[str, Any],
    trainer: Mapping[str, Any],
) -> dict[str, Any]:
    """Score the target of the data `settings`."""
    record = model.training_record
    if settings["target"] is None:
        raise InputError("Name the dataset to score with --data.target.")
    data, stored = new_data({**settings, "sources": []}), record.config["data"]
    assert data.target is not None
    if stored["target"] in stored["sources"] and data.target.name in record.training["sources"]:
        data.source_names = [settings["target"]]  # Its test split, as in training.
    data.set_inputs(model.inputs)
    prepare_on_all(data, (TEST,))
    copies = refuse_leaks(record.seen, data, data.usable(TEST))
    return _score(model, data, TEST, trainer, RunFolder(run_dir), test_copies_of_training=copies)


def score_dev(
    model: AntiSpoofingModule,
    run_dir: Path,
    settings: Mapping[str, Any],
    trainer: Mapping[str, Any],
) -> dict[str, Any]:
    """Score the dev set of the model's sources."""
    own_target = settings["target"] in (settings["sources"] or ())
    data = new_data({**settings, "target": settings["target"] if own_target else None})
    data.set_inputs(model.inputs)
    prepare_on_all(data, (DEV,))
    return _score(model, data, DEV, trainer, RunFolder(run_dir))


def _score(
    model: AntiSpoofingModule,
    data: AntiSpoofingData,
    split: str,
    trainer: Mapping[str, Any],
    folder: RunFolder,
    **facts: Any,
) -> dict[str, Any]:
    mine = {
        "model_id": model.training_record.training["model_id"],
        "threshold": model.threshold,
        "scored_split": split,
        "scored_videos": videos_identity(data.videos[split]),
    }
    require_same(mine, "their models or videos")
    with held_by_main(folder.locked()):
        facts |= on_main(lambda: _claim(folder, mine, model))
        result = score_and_record(model, data, split, trainer, folder, **facts)
        on_main((folder.path / CLAIM).unlink)
    return result


def _claim(folder: RunFolder, mine: Mapping[str, Any], model: AntiSpoofingModule) -> dict[str, Any]:
    """A folder's result is replaced only by this model's on the same videos, or on its first.

    Returns what the new result keeps of the old.
    """
    old = folder.read(RESULT) or {}
    stored = {key: old.get(key) for key in mine} if old else folder.read(CLAIM)
    if stored and not stored["scored_videos"]:
        stored["scored_videos"] = mine["scored_videos"]
    folder.refuse_other_work(stored, mine)
    folder.write(CLAIM, mine)
    if not folder.has(DEV_SCORES):
        _stored_dev_scores(model).write(folder.path / DEV_SCORES)
    kept = ("unusable", "test_copies_of_training") if old.get("scored_videos") else ()
    return {key: old[key] for key in kept if key in old}


def _stored_dev_scores(model: AntiSpoofingModule) -> ScoreFile:
    dev = model.training_record.dev[""]
    assert dev.attack_types is not None
    columns = zip(dev.is_live.tolist(), dev.attack_types.tolist(), dev.values.tolist(), strict=True)
    simulated = {"simulated": True} if model.training_record.training["simulated"] else {}
    return ScoreFile(
        [
            {"is_bonafide": is_live, "attack_type": attack_type, "score": score, **simulated}
            for is_live, attack_type, score in columns
        ]
    )
