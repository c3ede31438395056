"""How much disk the cache's missing entries will take."""

import math
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from data_modules.cache.store import Cache, Cached, Video
from data_modules.errors import InputError, UnreadableError
from data_modules.media.clips import open_clip
from data_modules.storage.files import is_image

Job = tuple[Video, list[Cached]]
"""A video, and the products that the cache lacks of it."""

BLOCK = 4096
ITEM_HEADERS = 700
MOST_MEASURED = 16


def require_space(jobs: Sequence[Job], cache: Cache) -> str:
    """Refuse jobs that the disk has no room for. Returns the estimate, in words."""
    needed = needed_bytes(jobs)
    free = shutil.disk_usage(next(filter(Path.exists, (cache.folder, *cache.folder.parents)))).free
    estimate = (
        f"{len(jobs)} videos will take about {_size(needed)} of the {_size(free)} free in "
        f"{cache.folder}."
    )
    if needed > free:
        raise InputError(
            f"Not enough disk space. {estimate} Free some, or set $FAS_CACHE to a folder on a "
            "larger disk."
        )
    return estimate


def needed_bytes(jobs: Sequence[Job]) -> int:
    typical = _typical_length([video for video, _ in jobs if not _pictures(video)])
    entries = (p.item_sizes(_pictures(v) or typical) for v, products in jobs for p in products)
    sizes = (sum(items) + ITEM_HEADERS * len(items) for items in entries)
    return sum(math.ceil(size / BLOCK) * BLOCK for size in sizes)


def _pictures(video: Video) -> int:
    """Its image files; none if it is a video file."""
    names = video.record.frames or (video.record.path,)
    return len(names) if is_image(names[0]) else 0


def _typical_length(videos: Sequence[Video]) -> int:
    """The mean over a few, as counting a video's frames reads all of it."""
    lengths = []
    for video in videos[:: max(MOST_MEASURED, len(videos) // MOST_MEASURED)]:
        with suppress(UnreadableError):  # Preparation will name it.
            lengths.append(open_clip(video.record.files).length)
    return round(fmean(lengths or [1]))


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
