"""One experiment, from raw videos to result.json."""

import logging
import math
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

from pytorch_lightning.callbacks import Timer

from data_modules.catalog.records import DEV, TEST, TRAIN
from data_modules.catalog.splits import require_both_classes
from data_modules.errors import InputError
from data_modules.storage.digests import digest_of
from data_modules.storage.downloads import fetch
from data_modules.storage.files import write_text
from lightning_fas.modules import AntiSpoofingModule, StackedEnsemble
from lightning_fas.modules.building import build
from lightning_fas.modules.pretrained import needed_by
from lightning_fas.runs import folder as run_folder
from lightning_fas.runs.folder import RunFolder
from lightning_fas.runs.identity import code_identity, settings_identity, videos_identity
from lightning_fas.runs.model_file import ModelFile
from lightning_fas.tracking.session import Session
from lightning_fas.training.callbacks import seed_from
from lightning_fas.training.config import Config, to_yaml
from lightning_fas.training.leaks import refuse_leaks
from lightning_fas.training.mirroring import mirror_result, session_for
from lightning_fas.training.ranks import connected, held_by_main, on_main, require_same
from lightning_fas.training.results import score_and_record
from lightning_fas.training.scoring import prepare_on_all, score_file, score_videos
from lightning_fas.training.stacking import assign_folds, stage_settings, train_stack
from lightning_fas.training.stages import ONLY_STAGE, Stages, stage_name
from lightning_fas.training.trainers import is_main_process, new_trainer
from lightning_fas.training.workspace import Workspace

log = logging.getLogger(__name__)

TEST_VIDEOS = "the test videos"


def fit(config: Config) -> dict[str, Any]:
    """Prepare what is not cached, train, set the threshold, and score the target if there is one.

    Returns the content of result.json. Called again, it continues or returns the finished result.
    """
    with connected(config.settings["trainer"]):
        return Experiment(config, Workspace(config.run_dir)).run()


class Experiment:
    def __init__(self, config: Config, workspace: Workspace) -> None:
        self.config, self.settings, self.workspace = config, config.settings, workspace
        self.folder = RunFolder(config.run_dir)
        self.data = workspace.data(self.settings["data"])
        self.places: list[Path] = []
        """The folders of its stages, which `check` works out."""
        if not self.data.source_names:
            raise InputError("Name the datasets to train on, as in --data.sources '[O,C,I]'.")

    def new_model(self) -> AntiSpoofingModule:
        seed_from(self.settings["seed_everything"], ONLY_STAGE)
        return build(AntiSpoofingModule, self.settings["model"])

    @cached_property
    def identity(self) -> dict[str, Any]:
        splits = self.data.splits.by_name()
        for name in (TRAIN, DEV):
            require_both_classes(splits[name], name)
        videos = self.data.preparation.identify(r for records in splits.values() for r in records)
        data = {f"the {n} videos": videos_identity([videos[r] for r in splits[n]]) for n in splits}
        if self.data.depth_folder:
            data["the depth maps"] = self.data.depth_folder.identity()
        return settings_identity(self.settings) | data | code_identity(self.settings)

    @property
    def model_id(self) -> str:
        """Equal for runs that train the same model, whatever their targets."""
        return digest_of({k: v for k, v in self.identity.items() if k != TEST_VIDEOS})[:12]

    @property
    def stage_folder(self) -> Path:
        """Equal for runs that differ only in their targets and their models' settings."""
        shared = {k: v for k, v in self.identity.items() if k != TEST_VIDEOS and k[:6] != "model."}
        return self.workspace.stages / digest_of(shared)[:12]

    def finished(self) -> dict[str, Any] | None:
        """The result, if this very experiment has already run in the folder."""
        return None if self.config.restart else on_main(self.stored_result)

    def stored_result(self) -> dict[str, Any] | None:
        self.folder.check(self.identity, self.workspace.stages)
        needed = [run_folder.MODEL, run_folder.DEV_SCORES]
        needed += [run_folder.TEST_SCORES] if self.data.target else []
        whole = all((self.folder.path / name).exists() for name in needed)
        return self.folder.read(run_folder.RESULT) if whole else None

    def run(self) -> dict[str, Any]:
        if result := self.finished():
            log.info(f"{self.folder.path} is already finished.")
            return result
        model = self.new_model()
        self.check(model)
        return self.complete(model)

    def complete(self, model: AntiSpoofingModule) -> dict[str, Any]:
        """Do whatever is left, after `check`, with a `new_model`."""
        data, trainer = self.data, self.settings["trainer"]
        with held_by_main(self.folder.locked()):
            prepare_on_all(data)
            copies = refuse_leaks([*data.train, *data.dev], data.test)
            on_main(self._claim_folder)
            with session_for(self.config, data) as session:
                saved = self._train(model, session)
                facts = {"test_copies_of_training": copies}
                result = score_and_record(saved, data, TEST, trainer, self.folder, **facts)
                faces = self.settings["wandb"]["faces"]
                session.attempt(
                    lambda run: mirror_result(run, result, data, self.folder.path, faces)
                )
        return result

    def check(self, model: AntiSpoofingModule) -> None:
        """Find what would stop the run now, before hours of preparation or a restart."""
        data, interval = self.data, self.settings["trainer"]["val_check_interval"]
        data.set_inputs(model.inputs)
        new_trainer(self.settings["trainer"], "")
        if interval is not None:
            raise InputError("Set --data.epoch_steps in place of --trainer.val_check_interval.")
        stages = {ONLY_STAGE: self.settings["model"]}
        if isinstance(model, StackedEnsemble):
            assign_folds(model, data, data.splits.train)
            stages = stage_settings(model)
        fetch(needed_by(model, self.settings["data"]))
        self.places = [self.stage_folder / stage_name(*stage) for stage in stages.items()]
        require_same(self.identity, "their settings, code or videos")
        data.preparation.check(data.preparation.pending(data.required_entries()))

    def discard(self) -> None:
        """Delete this run's results and stages, shared ones included."""
        self.folder.clear()
        for place in self.places:
            shutil.rmtree(place, ignore_errors=True)

    def _claim_folder(self) -> None:
        if self.config.restart:
            self.discard()
        self.folder.claim(self.identity, self.workspace.stages, self.places)
        write_text(self.folder.path / run_folder.CONFIG, to_yaml(self._portable_settings()))

    def _train(self, model: AntiSpoofingModule, session: Session) -> ModelFile:
        data, trainer = self.data, self.settings["trainer"]
        seed = self.settings["seed_everything"]
        losses, deadline = self.settings["losses"], self._deadline()
        stages = Stages(self.stage_folder, trainer, seed, losses, session, deadline)
        if not data.splits.rule["subject_disjoint"]:
            log.warning("The dev set is not subject-disjoint, so its threshold may transfer badly.")
        if isinstance(model, StackedEnsemble):
            train_stack(model, data, stages)
        else:
            stages.train(ONLY_STAGE, self.settings["model"], lambda: model, data)
        dev = score_videos(model, data, data.videos[DEV], trainer, DEV)
        model.threshold = dev[""].eer_threshold
        seen = {v.digest for v in (*data.train, *data.dev)} - {v.digest for v in data.test}
        facts = self._training_facts(stages)
        saved = ModelFile(model, self._portable_settings(), dev, facts, sorted(seen))
        if is_main_process():
            scores = score_file(data.videos[DEV], dev[""], facts["simulated"])
            scores.write(self.folder.path / run_folder.DEV_SCORES)
            saved.save(self.folder.path / run_folder.MODEL)
        return saved

    def _deadline(self) -> float:
        """`max_time` counts from the start of the command, over all its stages and runs."""
        limit = Timer(self.settings["trainer"]["max_time"]).time_remaining()
        return math.inf if limit is None else self.workspace.started + limit

    def _training_facts(self, stages: Stages) -> dict[str, Any]:
        data = self.data
        return {
            "recipe": self.config.name,
            "model_id": self.model_id,
            "seed": stages.seed,
            "sources": [source.name for source in data.sources],
            "simulated": any(source.simulated for source in data.sources),
            "complete_benchmarks": all(source.complete for source in data.sources),
            "split": data.splits.rule,
            "train_videos": len(data.train),
            "dev_videos": len(data.dev),
            "world_size": max(stage["world_size"] for stage in stages.reports.values()),
            "stages": stages.reports,
        }

    def _portable_settings(self) -> dict[str, Any]:
        """The settings, with datasets named so that they are found from any working folder."""
        catalog, target = self.data.catalog, self.data.target_name
        for name, source in zip(self.data.source_names, self.data.sources, strict=True):
            target = name if source is self.data.target else target
        places = {
            "sources": [catalog.absolute(name) for name in self.data.source_names],
            "target": target and catalog.absolute(target),
            "root": catalog.root and str(catalog.root),
            "depth_dir": self.data.depth_folder and str(self.data.depth_folder.folder),
        }
        return self.settings | {"data": self.settings["data"] | places}
