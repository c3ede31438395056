"""A sample of a model's embeddings, kept in the run folder for the report's t-SNE."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.cache.store import Video
from data_modules.loading.loaders import VideoLoaders
from data_modules.storage.digests import digest_of
from data_modules.storage.files import atomic
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.training.scoring import run_over
from lightning_fas.training.trainers import is_main_process

MOST_VIDEOS = 300


def balanced_sample(videos: Sequence[Video], most: int = MOST_VIDEOS) -> list[Video]:
    """Usable videos, taken in turn from each dataset and class, and the same on every rank."""
    queues = defaultdict(list)
    for video in sorted(videos, key=lambda video: digest_of(video.record.path)):
        if video.count:
            queues[video.record.dataset, video.record.label].append(video)
    turns = zip_longest(*queues.values())
    return [video for turn in turns for video in turn if video is not None][:most]


def save_embeddings(
    model: AntiSpoofingModule,
    data: VideoLoaders,
    videos: Sequence[Video],
    trainer: Mapping[str, Any],
    path: Path,
) -> None:
    """Embed the first crop or window of each video in a sample. Every rank must call this."""
    items = data.window or 1
    sample = [replace(video, count=min(video.count, items)) for video in balanced_sample(videos)]
    rows = run_over(model, model.embed, data, sample, trainer, "Embedding")
    if rows and is_main_process():
        with atomic(path) as temporary:
            np.savez(
                temporary,
                embedding=np.stack([own.mean(axis=0).ravel() for own in rows.values()]),
                is_live=[video.record.is_live for video in rows],
                dataset=[video.record.dataset for video in rows],
                path=[video.record.path for video in rows],
            )
