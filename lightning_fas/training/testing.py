"""Using a trained model on a dataset: to score it, or to set another operating point."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from data_modules.catalog.records import DEV, TEST
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from lightning_fas.evaluation.calibration import Target, calibrate
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.evaluation.score_files import ScoreFile
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.leaks import Seen, refuse_leaks
from lightning_fas.runs.folder import DEV_SCORES, IDENTITY, MODEL, RESULT, RunFolder
from lightning_fas.runs.identity import videos_identity
from lightning_fas.runs.model_file import is_calibrated, is_onnx
from lightning_fas.training.ranks import connected, held_by_main, in_lockstep, on_main, require_same
from lightning_fas.training.results import prepare_on_all, score_and_record
from lightning_fas.training.trainers import scoring_trainer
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


log = logging.getLogger(__name__)


def calibrate_on_dev(model: AntiSpoofingModule, target: Target) -> None:
    """Set the threshold from the dev scores on the model's record. No data is read."""
    _set_threshold(model, model.training_record.dev[""], target, DEV)


def calibrate_on_data(
    model: AntiSpoofingModule,
    target: Target,
    settings: Mapping[str, Any],
    trainer: Mapping[str, Any],
) -> None:
    """Set the threshold from the target of the data `settings`."""
    data = new_data({**settings, "sources": []})
    data.set_inputs(model.inputs)
    with connected(trainer):
        prepare_on_all(data, (TEST,))
        refuse_leaks(_trained_on(model), data, data.usable(TEST), "calibration")
        with in_lockstep():
            scoring_trainer(trainer, "Scoring calibration data").predict(model, data)
    [dataset], scores = data.datasets, model.video_scores[TEST].parts[""]
    seen = [Seen.of(dataset, data.usable(TEST), calibration=True)]
    _set_threshold(model, scores, target, dataset.name, dataset.simulated, seen)


def check_destination(out: Path, source: Path) -> None:
    """Only an earlier calibration is replaced, as anything else may have taken days to make."""
    if is_onnx(out):
        raise InputError("calibrate writes a checkpoint. Name it FILE.ckpt, and export that.")
    in_a_run = out.name == MODEL and (out.parent / IDENTITY).exists()
    if in_a_run or (out.exists() and (out.samefile(source) or not is_calibrated(out))):
        raise InputError(
            f"--out would replace {out}, which is the input, a run's model, or a file that "
            "calibrate did not write. Choose another name."
        )


def _trained_on(model: AntiSpoofingModule) -> list[Seen]:
    return [each for each in model.training_record.seen if not each.calibration]


def _set_threshold(
    model: AntiSpoofingModule,
    scores: Scores,
    target: Target,
    name: str,
    simulated: bool = False,
    seen: Sequence[Seen] = (),
) -> None:
    """An earlier calibration leaves no trace, so its videos may be tested on again."""
    record, found = model.training_record, calibrate(scores, target)
    if found["bpcer"] == 1 or scores.scored_only.far(found["threshold"]) == 1:
        log.warning(f"At {target} the model rejects every live video or accepts every attack.")
    origin = {"data": name, "simulated": record.training["simulated"] or simulated}
    model.threshold, record.seen = found["threshold"], [*_trained_on(model), *seen]
    record.training["calibration"] = found | origin
