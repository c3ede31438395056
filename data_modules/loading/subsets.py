"""Fixed parts of a split: for selecting checkpoints on a large dev set, and for figures."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from data_modules.cache.store import Video
from data_modules.storage.digests import digest_of

SMALL_DEV = 512
"""A dev set with no more crops or segments is always scored whole, and in float32."""
FEWEST_VALIDATED, MOST_VALIDATED = 48, 2000
TRAINED_PER_VALIDATED = 6
"""So validating takes at most a seventh of the time, even where loading an item is all its cost."""


def balanced_sample(videos: Sequence[Video], most: int) -> list[Video]:
    """Videos taken in turn from each dataset and class, the same on every rank and for any seed."""
    queues = defaultdict(list)
    for video in sorted(videos, key=lambda video: digest_of(video.record.path)):
        queues[video.record.dataset, video.record.label].append(video)
    turns = zip_longest(*queues.values())
    return [video for turn in turns for video in turn if video is not None][:most]


def is_sampled(items: float, trains_on_dev: bool) -> bool:
    """Whether a dev set of so many items is. A model that trains on it has its features at hand."""
    return items > SMALL_DEV and not trains_on_dev


def validation_budget(trained: float) -> int:
    """How many items a validation may score, after training on that many."""
    return min(max(int(trained / TRAINED_PER_VALIDATED), FEWEST_VALIDATED), MOST_VALIDATED)


def sampled_positions(
    videos: Sequence[Video], positions: Sequence[range], budget: int
) -> list[list[int]]:
    """At most `budget` of the videos' `positions`, evenly spaced within each video.

    A video's frames are alike, so every video gives one before any gives two.
    """
    chosen = set(balanced_sample(videos, budget))
    sample = []
    for video, own in zip(videos, positions, strict=True):
        count = min(len(own), budget // len(chosen)) if video in chosen else 0
        sample.append([own[(2 * k + 1) * len(own) // (2 * count)] for k in range(count)])
    return sample
