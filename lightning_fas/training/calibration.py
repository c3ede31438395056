"""The same model at another operating point."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from data_modules.catalog.records import DEV, TEST
from data_modules.errors import InputError
from lightning_fas.evaluation.calibration import Target, calibrate
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.leaks import Seen, refuse_leaks
from lightning_fas.runs.folder import IDENTITY, MODEL
from lightning_fas.runs.model_file import is_calibrated, is_onnx
from lightning_fas.training.ranks import connected, in_lockstep
from lightning_fas.training.scoring import prepare_on_all
from lightning_fas.training.trainers import scoring_trainer
from lightning_fas.training.workspace import new_data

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
    if found["bpcer"] == 1 or scores.far(found["threshold"]) == 1:
        log.warning(f"At {target} the model rejects every live video or accepts every attack.")
    origin = {"data": name, "simulated": record.training["simulated"] or simulated}
    model.threshold, record.seen = found["threshold"], [*_trained_on(model), *seen]
    record.training["calibration"] = found | origin
