"""result.json: a model's figures on one split."""

import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from data_modules.cache.store import Video
from data_modules.catalog.records import DEV
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.storage.files import write_text
from lightning_fas.evaluation.metrics import summarise
from lightning_fas.evaluation.summary import to_json
from lightning_fas.runs.folder import (
    DEV_SCORES,
    EMBEDDINGS,
    FORMAT_VERSION,
    RESULT,
    TEST_SCORES,
    RunFolder,
)
from lightning_fas.runs.identity import videos_identity
from lightning_fas.runs.model_file import ModelFile
from lightning_fas.training.embeddings import save_embeddings
from lightning_fas.training.provenance import provenance
from lightning_fas.training.scoring import score_file, score_videos
from lightning_fas.training.trainers import is_main_process

log = logging.getLogger(__name__)


def unusable(videos: Mapping[str, Sequence[Video]]) -> list[dict[str, str]]:
    return [
        {
            "split": split,
            "dataset": video.record.dataset,
            "path": video.record.path,
            "label": video.record.label,
            "reason": video.reason,
        }
        for split, members in videos.items()
        for video in members
        if video.problem
    ]


def score_and_record(
    saved: ModelFile,
    data: AntiSpoofingData,
    split: str,
    trainer: Mapping[str, Any],
    folder: RunFolder,
    **facts: Any,
) -> dict[str, Any]:
    """Score a prepared split at the model's threshold; write its score file, then the result."""
    videos, target = data.videos[split], data.target
    scores = score_videos(saved.model, data, videos, trainer, split)
    simulated = saved.training["simulated"] or any(d.simulated for d in data.datasets)
    parts = {
        name: summarise(saved.dev[name], scores[name], saved.dev[name].eer_threshold)
        for name in saved.model.part_names
    }
    result = {
        **summarise(saved.dev[""], scores[""], saved.model.threshold),
        "format_version": FORMAT_VERSION,
        "target": target and target.name,
        "scored_split": split,
        "scored_videos": videos_identity(videos) if videos else None,
        **saved.training,
        "simulated": simulated,
        "complete_benchmarks": not simulated
        and saved.training["complete_benchmarks"]
        and all(dataset.complete for dataset in data.datasets),
        "split": saved.training["split"] | {"test": data.splits.rule.get("test")},
        **({"base_models": parts} if parts else {}),
        "unusable": unusable(data.videos),
        **facts,
        **provenance(),
    }
    if result["auc"] < 0.5:
        log.warning("AUC is under 0.5: the labels may be swapped in the sources or the target.")
    _keep_embeddings(saved, data, trainer, folder)
    if is_main_process():
        if videos:
            name = DEV_SCORES if split == DEV else TEST_SCORES
            score_file(videos, scores[""], simulated).write(folder.path / name)
        write_text(folder.path / RESULT, to_json(result))
    return json.loads(to_json(result))


def _keep_embeddings(
    saved: ModelFile, data: AntiSpoofingData, trainer: Mapping[str, Any], folder: RunFolder
) -> None:
    for split, name in EMBEDDINGS.items():
        videos = data.videos.get(split, ())
        try:
            save_embeddings(saved.model, data, videos, trainer, folder.path / name)
        except (InputError, OSError):
            raise
        except Exception as error:  # They serve one figure, which is not worth a run's result.
            log.warning(f"The report will have no t-SNE of {split}, as embedding failed: {error!r}")
