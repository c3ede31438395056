"""A split's scores, through the model's own hooks, and what is kept of them.

result.json holds the figures and the versions that produced them.
"""

import json
import logging
import platform
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pytorch_lightning import Callback, Trainer

from data_modules.cache.store import Video
from data_modules.catalog.records import DEV, LABELS, SPLITS
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import UnreadableError
from data_modules.loading.subsets import balanced_sample
from data_modules.media.clips import open_clip
from data_modules.storage.digests import digest_of
from data_modules.storage.files import atomic, write_text
from lightning_fas import __version__
from lightning_fas.evaluation.metrics import summarise
from lightning_fas.evaluation.summary import to_json, warn_of_doubts
from lightning_fas.inference.detector import Detector, face_crops_of
from lightning_fas.inference.doubts import doubt
from lightning_fas.modules.checkpoint import NO_SCORES
from lightning_fas.modules.gathering import VideoScores
from lightning_fas.modules.scoring import ScoringModule
from lightning_fas.runs import folder as files
from lightning_fas.runs.folder import RunFolder
from lightning_fas.runs.identity import videos_identity
from lightning_fas.training.ranks import gather, in_lockstep, on_main, require_same
from lightning_fas.training.trainers import hardware_facts, is_main_process, scoring_trainer

log = logging.getLogger(__name__)

MOST_EMBEDDED = 300
PACKAGES = ("torch", "pytorch-lightning", "timm", "kornia", "numpy", "pillow", "av")


def prepare_on_all(data: AntiSpoofingData, names: tuple[str, ...] = SPLITS) -> None:
    """Ranks refer to an item by its position, so each must have prepared the very same."""
    data.prepare(names)
    items = [(video.digest, video.count) for name in names for video in data.videos[name]]
    require_same(digest_of(items), "the videos that they can read")


def score_split(
    model: ScoringModule,
    data: AntiSpoofingData,
    split: str,
    trainer: Mapping[str, Any],
    folder: RunFolder,
) -> VideoScores:
    """Validate or test on a prepared split. The embeddings go into `folder`."""
    sample = EmbeddingSample(data.usable(split))
    scorer = scoring_trainer(trainer, f"Scoring {split}", sample)
    with in_lockstep():
        (scorer.validate if split == DEV else scorer.test)(model, data, verbose=False)
    sample.save(folder.path / files.EMBEDDINGS[split])
    return model.video_scores[split]


class EmbeddingSample(Callback):
    """Keeps the embedding of some videos' first crop or window, for the report's t-SNE.

    They serve one figure, which is not worth a run's result, so a failure is only a warning.
    """

    def __init__(self, videos: Sequence[Video]) -> None:
        numbers = {video: number for number, video in enumerate(videos)}
        self.sample = {numbers[video]: video for video in balanced_sample(videos, MOST_EMBEDDED)}
        self.rows: dict[int, np.ndarray] = {}

    def on_test_batch_end(
        self, trainer: Trainer, _: Any, outputs: Any, batch: Any, *__: Any
    ) -> None:
        places = zip(batch["video"].tolist(), batch["position"].tolist(), strict=True)
        for k, (video, position) in enumerate(places):
            if position == 0 and video in self.sample:
                with suppress(Exception):  # `save` reports what is missing.
                    row = outputs["embedding"][k].float().cpu()
                    row = row[: batch["length"][k]].mean(0) if "length" in batch else row
                    self.rows[video] = row.numpy().flatten()

    on_validation_batch_end = on_test_batch_end  # type: ignore[assignment]

    def save(self, path: Path) -> None:
        """Every rank must call this."""
        rows = {number: row for share in gather(self.rows) for number, row in share.items()}
        if len(rows) < len(self.sample) or len({len(row) for row in rows.values()}) > 1:
            log.warning(
                "The report will have no t-SNE, as the model gave no usable embeddings. Let its "
                "forward return one of the same width for every sample."
            )
        elif is_main_process():
            records = [video.record for video in self.sample.values()]
            with atomic(path, private=True) as temporary:
                np.savez(
                    temporary,
                    embedding=np.stack([rows[number] for number in self.sample]),
                    is_live=[record.is_live for record in records],
                    dataset=[record.dataset for record in records],
                    path=[record.path for record in records],
                )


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


def count_unsure(
    model: ScoringModule, data: AntiSpoofingData, scored: VideoScores
) -> dict[str, int]:
    """How many of the scored videos `predict` would answer `unsure` for, in each class."""
    crops = face_crops_of(model)
    prepared = data.preparation.prepare({v.record: [crops] for v in scored.items}, data.num_workers)

    def other_scores(video: Video) -> Iterator[float]:
        """The cache holds one person of each video."""
        detector, clip = Detector(model), open_clip(video.record.files, video.record.boxes)
        yield from detector.other_scores(detector.extract(clip))

    counts, threshold = dict.fromkeys(LABELS, 0), model.threshold
    for video, scores in scored.items.items():
        try:
            count = prepared[video.record].count
            faces = [data.cache.read(video, crops, position) for position in range(count)]
            others = other_scores(video) if faces and faces[0]["crowded"] else ()
            counts[video.record.label] += bool(faces and doubt(faces, scores, others, threshold))
        except UnreadableError as error:  # It has its score, and this is not worth the result.
            log.warning(
                f"Cannot tell whether {video.record} would be unsure: {error}. Restore the file, "
                "and run test to count it."
            )
    return {f"unsure_{label}": count for label, count in counts.items()}


def score_and_record(
    model: ScoringModule,
    data: AntiSpoofingData,
    split: str,
    trainer: Mapping[str, Any],
    folder: RunFolder,
    **facts: Any,
) -> dict[str, Any]:
    """Score a prepared split at the model's threshold; write its score file, then the result."""
    videos, record = data.videos[split], model.training_record
    training = record.training
    scored = score_split(model, data, split, trainer, folder) if videos else None
    scores = scored.parts if scored else dict.fromkeys(record.dev, NO_SCORES)
    simulated = training["simulated"] or any(dataset.simulated for dataset in data.datasets)
    parts = {
        name: summarise(record.dev[name], scores[name], record.dev[name].eer_threshold)
        for name in model.part_names
    }
    result = {
        **summarise(record.dev[""], scores[""], model.threshold),
        **(on_main(lambda: count_unsure(model, data, scored)) if scored else {}),
        "format_version": files.FORMAT_VERSION,
        "target": data.target and data.target.name,
        "scored_split": split,
        "scored_videos": videos_identity(videos) if videos else None,
        **training,
        "world_size": max((stage["world_size"] for stage in record.stages.values()), default=1),
        **hardware_facts(record.stages, trainer),
        "simulated": simulated,
        "complete_benchmarks": not simulated
        and training["complete_benchmarks"]
        and all(dataset.complete for dataset in data.datasets),
        "split": training["split"] | {"test": data.splits.rule.get("test")},
        **({"base_models": parts} if parts else {}),
        "unusable": unusable(data.videos),
        **facts,
        **provenance(),
    }
    warn_of_doubts(record.dev[""], scores[""])
    if is_main_process():
        if scored:
            name = files.DEV_SCORES if split == DEV else files.TEST_SCORES
            scored.score_file(simulated).write(folder.path / name)
        write_text(folder.path / files.RESULT, to_json(result))
    return json.loads(to_json(result))


def provenance() -> dict[str, Any]:
    versions = {"lightning-fas": __version__} | {name: version(name) for name in PACKAGES}
    versions |= {"opencv": cv2.__version__, "python": platform.python_version()}
    return {"versions": versions, "git_commit": _commit()}


def _commit() -> str | None:
    """Ours, when run from a checkout; never that of a project that we are installed in."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    return done.stdout.strip() or None
