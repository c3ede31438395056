"""One experiment, from raw videos to result.json."""

import logging
import shutil
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from data_modules.catalog import Surveys
from data_modules.datamodule import AntiSpoofingData
from data_modules.digests import digest_of
from data_modules.downloads import fetch
from data_modules.errors import InputError
from data_modules.files import write_text
from data_modules.preparation import check_products, identify, pending
from data_modules.records import DEV, TEST, TRAIN
from data_modules.splits import require_both_classes
from lightning_fas.modules import AntiSpoofingModule, StackedEnsemble
from lightning_fas.modules.building import build
from lightning_fas.modules.model_file import ModelFile
from lightning_fas.modules.pretrained import needed_by
from lightning_fas.tracking.session import Session
from lightning_fas.training import run_folder
from lightning_fas.training.config import Config, to_yaml
from lightning_fas.training.identity import code_identity, settings_identity, videos_identity
from lightning_fas.training.leaks import refuse_leaks
from lightning_fas.training.mirroring import mirror_result, session_for
from lightning_fas.training.results import score_and_record
from lightning_fas.training.run_folder import RunFolder
from lightning_fas.training.scoring import score_file, score_videos
from lightning_fas.training.stacking import assign_folds, train_stack
from lightning_fas.training.stages import ONLY_STAGE, Stages
from lightning_fas.training.trainers import is_main_process, new_trainer

log = logging.getLogger(__name__)

TEST_VIDEOS = "the test videos"


def fit(config: Config) -> dict[str, Any]:
    """Prepare what is not cached, train, set the threshold, and score the target if there is one.

    Returns the content of result.json. Called again, it continues or returns the finished result.
    """
    return Experiment(config).run()


class Experiment:
    def __init__(
        self, config: Config, shared_stages: Path | None = None, surveys: Surveys | None = None
    ) -> None:
        """A grid gives its runs one folder of stages, and one memory of folder listings."""
        self.config, self.settings = config, config.settings
        self.folder = RunFolder(config.run_dir)
        self._stages = shared_stages or config.run_dir / run_folder.STAGES
        self.data = AntiSpoofingData(**self.settings["data"])
        if surveys is not None:
            self.data.catalog.surveys = surveys
        if not self.data.source_names:
            raise InputError("Name the datasets to train on, as in --data.sources '[O,C,I]'.")

    def new_model(self) -> AntiSpoofingModule:
        return build(AntiSpoofingModule, self.settings["model"])

    @cached_property
    def identity(self) -> dict[str, Any]:
        splits = self.data.splits.by_name()
        for name in (TRAIN, DEV):
            require_both_classes(splits[name], name)
        videos = identify([r for records in splits.values() for r in records], self.data.cache)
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
        return self._stages / digest_of(shared)[:12]

    def finished(self) -> dict[str, Any] | None:
        """The result, if this very experiment has already run in the folder."""
        if self.config.restart:
            return None
        self.folder.check(self.identity)
        needed = [run_folder.MODEL, run_folder.DEV_SCORES]
        needed += [run_folder.TEST_SCORES] if self.data.target else []
        whole = all((self.folder.path / name).exists() for name in needed)
        return self.folder.read(run_folder.RESULT) if whole else None

    def run(self) -> dict[str, Any]:
        if result := self.finished():
            log.info(f"{self.folder.path} is already finished.")
            return result
        model, data, trainer = self.new_model(), self.data, self.settings["trainer"]
        self.check(model)
        with self.folder.locked() if is_main_process() else nullcontext():
            data.prepare()
            copies = refuse_leaks([*data.train, *data.dev], data.test)
            if is_main_process():
                self._claim_folder()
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
        data.serve(model.inputs)
        new_trainer(self.settings["trainer"], "")
        if interval is not None:
            raise InputError("Set --data.epoch_steps in place of --trainer.val_check_interval.")
        if isinstance(model, StackedEnsemble):
            assign_folds(model, data, data.splits.train)
        fetch(needed_by(model, self.settings["data"]))
        wishes = data.wishes()
        check_products(pending(wishes, identify(list(wishes), data.cache), data.cache))

    def discard(self) -> None:
        """Delete this run's results and stages, shared ones included."""
        self.folder.clear()
        shutil.rmtree(self.stage_folder, ignore_errors=True)

    def _claim_folder(self) -> None:
        if self.config.restart:
            self.discard()
        self.folder.claim(self.identity)
        write_text(self.folder.path / run_folder.CONFIG, to_yaml(self._portable_settings()))

    def _train(self, model: AntiSpoofingModule, session: Session) -> ModelFile:
        data, trainer = self.data, self.settings["trainer"]
        seed = self.settings["seed_everything"]
        stages = Stages(self.stage_folder, trainer, seed, self.settings["losses"], session)
        if not data.splits.rule["subject_disjoint"]:
            log.warning("The dev set is not subject-disjoint, so its threshold may transfer badly.")
        if isinstance(model, StackedEnsemble):
            train_stack(model, data, stages)
        else:
            model = stages.train(ONLY_STAGE, self.settings["model"], self.new_model, data)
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
