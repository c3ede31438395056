"""Using a trained model on a dataset: to score it, or to set another operating point."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_modules.catalog.records import DEV, TEST
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from lightning_fas.evaluation.calibration import Target, calibrate
from lightning_fas.evaluation.conventions import OBSERVED
from lightning_fas.evaluation.score_files import ScoreFile
from lightning_fas.modules.checkpoint import TrainingRecord
from lightning_fas.modules.leaks import Seen, refuse_leaks
from lightning_fas.modules.scoring import ScoringModule
from lightning_fas.runs.folder import DEV_SCORES, IDENTITY, MODEL, RESULT, RunFolder
from lightning_fas.runs.formats import is_onnx
from lightning_fas.runs.identity import videos_identity
from lightning_fas.runs.model_file import is_calibrated
from lightning_fas.training.ranks import held_by_main, in_lockstep, on_main, require_same
from lightning_fas.training.results import prepare_on_all, score_and_record
from lightning_fas.training.trainers import hardware_of, scoring_trainer
from lightning_fas.training.workspace import new_data

log = logging.getLogger(__name__)

CLAIM = ".scoring.json"
"""Says whose score files these are, until the result does."""


@dataclass
class Tester:
    """A trained model, with the plain settings of the data and of the Trainer to use it with."""

    model: ScoringModule
    data: Mapping[str, Any]
    trainer: Mapping[str, Any]

    def target_data(self) -> AntiSpoofingData:
        record, target = self.model.training_record, self.data["target"]
        if target is None:
            raise InputError("Name the dataset to score with --data.target.")
        data, stored = new_data({**self.data, "sources": []}), record.config.get("data")
        assert data.target is not None
        within = stored and stored["target"] in stored["sources"]
        if within and data.target.name in record.training["sources"]:
            data.source_names = [target]  # Its test split, as in training.
        return data

    def test(self, folder: RunFolder) -> dict[str, Any]:
        data, record = self.target_data(), self.model.training_record
        self._prepare(data, TEST)
        copies = refuse_leaks(record.seen, data, data.usable(TEST))
        return self._score(data, TEST, folder, test_copies_of_training=copies)

    def validate(self, folder: RunFolder) -> dict[str, Any]:
        """Score the dev set of the model's sources."""
        target = (
            self.data["target"] if self.data["target"] in (self.data["sources"] or ()) else None
        )
        data = new_data({**self.data, "target": target})
        self._prepare(data, DEV)
        return self._score(data, DEV, folder)

    def calibrate(self, target: Target) -> None:
        """Set the threshold from the data's target or, without one, from the stored dev scores.

        An earlier calibration leaves no trace, so its videos may be tested on again.
        """
        record = self.model.training_record
        record.seen = [each for each in record.seen if not each.calibration]
        scores, origin = record.dev[""], {"data": DEV, "simulated": record.training["simulated"]}
        if self.data["target"] is not None:
            data = new_data({**self.data, "sources": []})
            self._prepare(data, TEST)
            refuse_leaks(record.seen, data, data.usable(TEST), "calibration")
            with in_lockstep():
                scoring_trainer(self.trainer, "Scoring calibration data").predict(self.model, data)
            [dataset], scores = data.datasets, self.model.video_scores[TEST].parts[""]
            record.seen.append(Seen.of(dataset, data.usable(TEST), calibration=True))
            origin = {"data": dataset.name, "simulated": origin["simulated"] or dataset.simulated}
        found = calibrate(scores, target)
        if found["bpcer"] == 1 or scores.scored_only.far(found["threshold"]) == 1:
            log.warning(
                f"At {target} the model rejects every live face or accepts every attack. Ask for a "
                "higher rate, or train on data like this."
            )
        record.new_camera = {}  # It was estimated at the old threshold.
        self.model.threshold, record.training["calibration"] = found["threshold"], found | origin

    def _prepare(self, data: AntiSpoofingData, split: str) -> None:
        scorer = scoring_trainer(self.trainer, "")
        log.info(f"Scoring on {hardware_of(scorer)}, with precision {scorer.precision}.")
        data.set_inputs(self.model.inputs)
        prepare_on_all(data, (split,))

    def _score(
        self, data: AntiSpoofingData, split: str, folder: RunFolder, **facts: Any
    ) -> dict[str, Any]:
        mine = {
            "model_id": self.model.training_record.training["model_id"],
            "threshold": self.model.threshold,
            "scored_split": split,
            "scored_videos": videos_identity(data.videos[split]),
        }
        require_same(mine, "their models or videos")
        with held_by_main(folder.locked()):
            facts |= on_main(lambda: _claim(folder, mine, self.model.training_record))
            result = score_and_record(self.model, data, split, self.trainer, folder, **facts)
            on_main((folder.path / CLAIM).unlink)
        return result


def _claim(folder: RunFolder, mine: Mapping[str, Any], record: TrainingRecord) -> dict[str, Any]:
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
        _stored_dev_scores(record).write(folder.path / DEV_SCORES)
    kept = ("unusable", "test_copies_of_training", OBSERVED) if old.get("scored_videos") else ()
    return {key: old[key] for key in kept if key in old}


def _stored_dev_scores(record: TrainingRecord) -> ScoreFile:
    dev = record.dev[""]
    assert dev.attack_types is not None
    columns = zip(dev.is_live.tolist(), dev.attack_types.tolist(), dev.values.tolist(), strict=True)
    simulated = {"simulated": True} if record.training["simulated"] else {}
    return ScoreFile(
        [
            {"is_bonafide": is_live, "attack_type": attack_type, "score": score, **simulated}
            for is_live, attack_type, score in columns
        ]
    )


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
