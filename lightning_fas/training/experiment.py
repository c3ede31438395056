"""One experiment, from raw videos to result.json."""

import logging
import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, seed_everything
from pytorch_lightning.callbacks import Timer

from data_modules.catalog.records import DEV, TEST, TRAIN
from data_modules.catalog.splits import MIN_SUBJECTS, require_both_classes
from data_modules.errors import InputError
from data_modules.storage.digests import digest_of
from data_modules.storage.downloads import fetch
from data_modules.storage.files import write_text
from lightning_fas.evaluation.conventions import OBSERVED
from lightning_fas.modules import AntiSpoofingModule, Stage
from lightning_fas.modules.building import build
from lightning_fas.modules.leaks import refuse_leaks
from lightning_fas.runs import folder as files
from lightning_fas.runs.folder import RunFolder, differences
from lightning_fas.runs.identity import (
    OBSERVE,
    as_of_today,
    code_identity,
    settings_identity,
    videos_identity,
)
from lightning_fas.runs.model_file import file_hash, load_weights, read_model_file, save_model
from lightning_fas.runs.saved import current_figures
from lightning_fas.tracking.session import RUN_ID, Session
from lightning_fas.training.config import Config, to_yaml
from lightning_fas.training.mirroring import mirror_result, session_for
from lightning_fas.training.ranks import connected, held_by_main, on_main, require_same
from lightning_fas.training.results import prepare_on_all, score_and_record, score_split
from lightning_fas.training.stages import StageRunner
from lightning_fas.training.trainers import hardware_of, is_main_process, new_trainer
from lightning_fas.training.workspace import Workspace

log = logging.getLogger(__name__)

TEST_VIDEOS = "the test videos"
RESTART = ", or add --restart to replace that run once the new one is complete"


def fit(config: Config, callbacks: Sequence[Callback] = ()) -> dict[str, Any]:
    """Prepare what is not cached, train, set the threshold, and score the target if there is one.

    Returns the content of result.json. Called again, it continues or returns the finished result.
    `callbacks` join the Trainer of every stage.
    """
    config = replace(config, objects=(*config.objects, *callbacks))
    workspace = Workspace(config.run_dir)
    with connected(config.settings["trainer"]):
        experiment = Experiment(config, workspace, config.restart, os.environ.get("WANDB_RUN_ID"))
        result = experiment.run()
        on_main(workspace.remove_unused_stages)
    return result


class Experiment:
    def __init__(
        self, config: Config, workspace: Workspace, replace: bool = False, run_id: str | None = None
    ) -> None:
        """With `replace`, it takes the place of a run that differs. `run_id` is W&B's."""
        self.config, self.settings, self.workspace = config, config.settings, workspace
        self.replace, self.run_id = replace, run_id
        self.folder = RunFolder(config.run_dir)
        self.data = workspace.data(self.settings["data"])
        start = self.settings["init_from"]
        self.init_from = Path(start).expanduser().absolute() if start else None
        if self.init_from and not self.init_from.is_file():
            raise InputError(f"--init_from takes a run's model.ckpt, and {start} is no file.")
        if not self.data.source_names:
            raise InputError("Name the datasets to train on, as in --data.sources '[O,C,I]'.")
        if self.settings[OBSERVE] and self.data.target_name is None:
            raise InputError("--observe_target needs a --data.target.")
        self.observed_stage: str | None = None
        """The last stage, whose scores are the model's, if the target is observed."""

    def new_model(self) -> AntiSpoofingModule:
        seed_everything(self.settings["seed_everything"], verbose=False)
        model = build(AntiSpoofingModule, self.settings["model"])
        if self.init_from:
            content = read_model_file(self.init_from)
            content["config"] = {}  # The settings, the detector among them, are this run's.
            load_weights(model, content, self.init_from)
        return model

    @cached_property
    def identity(self) -> dict[str, Any]:
        splits = self.data.splits.by_name()
        for name in (TRAIN, DEV):
            require_both_classes(splits[name], name)
        videos = self.data.preparation.identify(r for records in splits.values() for r in records)
        data = {f"the {n} videos": videos_identity([videos[r] for r in splits[n]]) for n in splits}
        if self.data.depth_folder:
            data["the depth maps"] = self.data.depth_folder.identity()
        if self.init_from:
            data["the initial model"] = file_hash(self.init_from)
        callbacks = [each for each in self.config.objects if isinstance(each, Callback)]
        if callbacks:
            data["the callbacks"] = ", ".join(each.state_key for each in callbacks)
        return settings_identity(self.settings) | data | code_identity(self.settings)

    @property
    def model_identity(self) -> dict[str, Any]:
        """The part of `identity` that the weights and the threshold depend on."""
        return {k: v for k, v in self.identity.items() if k not in (TEST_VIDEOS, OBSERVE)}

    def place_of(self, stage: Stage) -> Path:
        """Equal for runs that differ only in their targets, and in settings of other stages.

        An observed stage keeps figures of its target, so each target has its own.
        """
        identity = self.identity if stage.name == self.observed_stage else self.model_identity
        shared = {k: v for k, v in identity.items() if k[:6] != "model."}
        own = digest_of(stage.settings or self.settings["model"])
        return self.workspace.stages / digest_of(shared)[:12] / f"{stage.name}-{own[:12]}"

    def stored_result(self) -> dict[str, Any] | None:
        """The result, if this very experiment has already run in the folder."""
        folder = self.folder
        if folder.replacement.read(files.IDENTITY) == self.identity:
            return None
        stored, result = folder.read(files.IDENTITY), folder.read(files.RESULT)
        needed = [files.MODEL, files.DEV_SCORES, *([files.TEST_SCORES] if self.data.target else [])]
        result = result if all(map(folder.has, needed)) else None
        if stored is not None:
            stored = as_of_today(stored, self.identity) if result else stored
            if differences(stored, self.identity) and (self.replace or not self._has_work()):
                return None
        folder.refuse_other_work(stored, self.identity, RESTART)
        return result and current_figures(folder.path, result)

    def run(self) -> dict[str, Any]:
        if (result := on_main(self.stored_result)) and not self.config.restart:
            log.info(f"{self.folder.path} is already finished.")
            if self.run_id:  # A sweep that repeats a trial still waits for its figures.
                with session_for(self.config, self.data, self.run_id) as session:
                    mirror_result(session, result, self.data, self.folder, faces=False)
            return result
        model = self.new_model()
        self.check(model)
        return self.complete(model)

    def check(self, model: AntiSpoofingModule) -> list[Stage]:
        """Find what would stop the run now, before hours of preparation. Returns its stages."""
        data, trainer = self.data, self.settings["trainer"]
        model.check_data(data)
        new_trainer(trainer, "")
        if trainer["val_check_interval"] is not None:
            raise InputError("Set --data.epoch_steps in place of --trainer.val_check_interval.")
        stages = model.configure_stages(data)
        self.observed_stage = stages[-1].name if self.settings[OBSERVE] else None
        fetch(model.downloads(data.depth_folder))
        require_same(self.identity, "their settings, code or videos")
        data.preparation.check(data.preparation.pending(data.required_entries()))
        return stages

    def complete(self, model: AntiSpoofingModule) -> dict[str, Any]:
        """Do whatever is left, after `check`, with a `new_model`."""
        data, trainer = self.data, self.settings["trainer"]
        chosen = new_trainer(trainer, "")
        log.info(f"Training on {hardware_of(chosen)}, with precision {chosen.precision}.")
        with held_by_main(self.folder.locked()):
            model.check_data(data)
            prepare_on_all(data)
            stages = model.begin_training(data)
            seen = model.training_record.seen
            copies = refuse_leaks(seen, data, data.usable(TEST)) if data.target else 0
            out = self.folder.replacement if on_main(lambda: self._claim(stages)) else self.folder
            with session_for(self.config, data, self.run_id) as session:
                facts = self._train(model, stages, session, out)
                facts["test_copies_of_training"] = copies
                result = score_and_record(model, data, TEST, trainer, out, **facts)
                if out != self.folder:
                    on_main(self.folder.take_replacement)
                mirror_result(session, result, data, self.folder, self.settings["wandb"]["faces"])
        return result

    def _has_work(self) -> bool:
        places = (self.workspace.stages / name for name in self.folder.stage_names())
        return any(map(self.folder.has, files.OUTPUTS)) or any(any(p.glob("*.*pt")) for p in places)

    def _claim(self, stages: Sequence[Stage]) -> bool:
        """Mark the folder as this run's. Returns whether an old result stands there meanwhile."""
        folder, places = self.folder, [self.place_of(stage) for stage in stages]
        self.stored_result()  # Another run may have come here while we prepared the videos.
        replacing = folder.has(files.RESULT) or folder.replacement.has(files.IDENTITY)
        out = folder.replacement if replacing else folder
        if self.config.restart or out.read(files.IDENTITY) != self.identity:
            out.clear()
            (folder.path / RUN_ID).unlink(missing_ok=True)
        for place in places if self.config.restart else ():
            shutil.rmtree(place, ignore_errors=True)
        names = [place.relative_to(self.workspace.stages).as_posix() for place in places]
        out.write(files.IDENTITY, self.identity)
        out.write(files.STAGE_LIST, {files.STAGES: names})
        write_text(out.path / files.CONFIG, to_yaml(self._portable_settings()))
        return replacing

    def _train(
        self, model: AntiSpoofingModule, stages: Sequence[Stage], session: Session, out: RunFolder
    ) -> dict[str, Any]:
        """Train and save the model. Returns what was observed, which its file must not hold."""
        data, trainer, record = self.data, self.settings["trainer"], model.training_record
        if not (data.splits.rule["subject_disjoint"] or data.inputs.trains_on_dev):
            log.warning(
                "The dev set may show people from training, so its threshold may transfer badly. "
                f"Name at least {MIN_SUBJECTS} subjects in each source's manifest.csv, and keep "
                "each in one split."
            )
        record.config = self._portable_settings()
        model_id = digest_of(self.model_identity)[:12]
        record.training |= {"recipe": self.config.name, "model_id": model_id}
        # `max_time` counts from the start of the command, over all its stages and runs.
        limit = Timer(trainer["max_time"]).time_remaining()
        deadline = math.inf if limit is None else self.workspace.started + limit
        runner = StageRunner(self.config, data, session, deadline, self.observed_stage)
        for stage in stages:
            record.stages[stage.name] = runner.train(stage, self.place_of(stage))
        observed = record.stages[stages[-1].name].pop(OBSERVED, None)
        # A resume point brings the record of the run that wrote it, which may have another target.
        model.training_record, model.threshold = record, math.nan
        dev = score_split(model, data, DEV, trainer, out)
        if is_main_process():
            dev.score_file(record.training["simulated"]).write(out.path / files.DEV_SCORES)
            save_model(model, out.path / files.MODEL)
        return {OBSERVED: observed} if observed else {}

    def _portable_settings(self) -> dict[str, Any]:
        data = self.settings["data"] | self.data.portable_settings()
        data["detector"] = self.settings["data"]["detector"]
        return self.settings | {"data": data, "init_from": self.init_from and str(self.init_from)}
