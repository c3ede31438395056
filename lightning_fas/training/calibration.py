"""The same model at another operating point."""

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_modules.cache.store import Video
from data_modules.catalog.records import DEV, TEST
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from lightning_fas.evaluation.calibration import Target, calibrate
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.runs.folder import IDENTITY, MODEL
from lightning_fas.runs.model_file import ModelFile, is_calibrated, is_onnx
from lightning_fas.training.ranks import connected
from lightning_fas.training.scoring import prepare_on_all, score_videos

log = logging.getLogger(__name__)


def calibrate_on_dev(saved: ModelFile, target: Target) -> ModelFile:
    """Set the threshold from the dev scores in the model file. No data is read."""
    origin = {"data": DEV, "simulated": saved.training["simulated"]}
    return _calibrated(saved, saved.dev[""], target, origin, set())


def calibrate_on_data(
    saved: ModelFile, target: Target, data: Mapping[str, Any], trainer: Mapping[str, Any]
) -> ModelFile:
    """Set the threshold from `data["target"]`. `data` changes the model's own data settings."""
    module = AntiSpoofingData(**{**saved.config["data"], **data, "sources": []})
    module.set_inputs(saved.inputs)
    with connected(trainer):
        prepare_on_all(module, (TEST,))
        _refuse_known(saved, module.test)
        scores = score_videos(saved.model, module, module.videos[TEST], trainer, "calibration data")
    [dataset] = module.datasets
    origin = {"data": dataset.name, "simulated": saved.training["simulated"] or dataset.simulated}
    return _calibrated(saved, scores[""], target, origin, {video.digest for video in module.test})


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


def _refuse_known(saved: ModelFile, videos: Sequence[Video]) -> None:
    trained_on = _trained_on(saved)
    if known := [str(video.record) for video in videos if video.digest in trained_on]:
        raise InputError(
            f"{len(known)} calibration videos are training or dev videos of this model: "
            f"{'; '.join(known[:3])}. Give new videos, or no --data.target to use its dev scores."
        )


def _trained_on(saved: ModelFile) -> set[str]:
    return set(saved.seen) - set(saved.calibrated_on)


def _calibrated(
    saved: ModelFile, scores: Scores, target: Target, origin: dict[str, Any], digests: set[str]
) -> ModelFile:
    """An earlier calibration leaves no trace, so its videos may be tested on again."""
    record = calibrate(scores, target) | origin
    if record["bpcer"] == 1 or scores.far(record["threshold"]) == 1:
        log.warning(f"At {target} the model rejects every live video or accepts every attack.")
    model = copy.copy(saved.model)  # It shares the weights.
    model.threshold = record["threshold"]
    return replace(
        saved,
        model=model,
        training=saved.training | {"calibration": record},
        seen=sorted(_trained_on(saved) | digests),
        calibrated_on=sorted(digests),
    )
