"""Mirroring an experiment to Weights & Biases."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from data_modules.catalog.records import TEST
from data_modules.datamodule import AntiSpoofingData
from lightning_fas.evaluation.metrics import balanced_cross_entropy
from lightning_fas.evaluation.score_files import ScoreFile, picture_of, read_scores, worst_mistakes
from lightning_fas.runs.folder import DEV_SCORES, TEST_SCORES, RunFolder
from lightning_fas.tracking.charts import log_faces, log_result
from lightning_fas.tracking.session import Session, WandbSettings, open_session
from lightning_fas.training.config import Config
from lightning_fas.training.trainers import is_main_process

OBJECTIVE = "dev/final_loss"
"""The finished model's class-balanced dev cross-entropy, for a sweep to minimise."""


def session_for(
    config: Config, data: AntiSpoofingData, run_id: str | None = None
) -> AbstractContextManager[Session]:
    """The experiment's W&B run. `--trainer.logger false` turns it off, like any logger."""
    settings, seed = WandbSettings(**config.settings["wandb"]), config.settings["seed_everything"]
    if not is_main_process() or config.settings["trainer"]["logger"] is False:
        return nullcontext(Session())
    target = data.target.name if data.target else None
    labels = {
        "grid": settings.group,
        "recipe": config.name,
        "target": target,
        "sources": [source.name for source in data.sources],
        "simulated": any(dataset.simulated for dataset in data.datasets),
    }
    name = f"{config.name} {'+'.join(s.name for s in data.sources)} to {target} seed {seed}"
    return open_session(
        settings, config.run_dir, name, config.name, labels | config.settings, run_id
    )


def mirror_result(
    session: Session,
    result: Mapping[str, Any],
    data: AntiSpoofingData,
    folder: RunFolder,
    faces: bool,
) -> None:
    def mirror(run: Any) -> None:
        dev = read_scores(folder.path / DEV_SCORES).scores
        run.log({OBJECTIVE: balanced_cross_entropy(dev)})
        file = read_scores(folder.path / TEST_SCORES) if data.target else None
        log_result(run, result, file.scores if file else None)
        if faces and file and (pictures := _mistakes(file, result["threshold"], data)):
            log_faces(run, pictures)

    session.attempt(mirror)


def _mistakes(
    file: ScoreFile, threshold: float, data: AntiSpoofingData
) -> list[tuple[np.ndarray, str]]:
    videos = {video.record.path: video for video in data.usable(TEST)}
    pictures = []
    for row in worst_mistakes(file, threshold):
        video = videos[row["test_label"]]
        item = data.cache.read(video, data.inputs.product, 0)
        caption = f"{video.record.path}: {video.record.label}, scored {row['score']:.2f}"
        pictures.append((picture_of(item), caption))
    return pictures
