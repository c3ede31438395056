"""How much disk the cache's missing entries will take."""

import math
import shutil
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from statistics import fmean

from data_modules.cache.features import FrozenFeatures
from data_modules.cache.store import Cache, Cached, Video
from data_modules.depth.maps import DepthMaps
from data_modules.errors import InputError, UnreadableError
from data_modules.faces.crops import FaceCrops
from data_modules.media.clips import open_clip
from data_modules.segments.distillation import Segments
from data_modules.storage.files import is_image

Job = tuple[Video, list[Cached]]
"""A video, and the products that the cache lacks of it."""

BLOCK = 4096
ITEM_HEADERS = 700
TYPICAL_FEATURES = 2048
MOST_MEASURED = 16


def require_space(jobs: Sequence[Job], cache: Cache) -> None:
    if needed_bytes(jobs) > shutil.disk_usage(cache.folder).free:
        raise InputError(
            f"Not enough disk space. {describe_space(jobs, cache)}. Free some, or set $FAS_CACHE "
            "to a folder on a larger disk."
        )


def describe_space(jobs: Sequence[Job], cache: Cache) -> str:
    needed, free = _size(needed_bytes(jobs)), _size(shutil.disk_usage(cache.folder).free)
    return f"{len(jobs)} videos will take about {needed} of the {free} free in {cache.folder}"


def needed_bytes(jobs: Sequence[Job]) -> int:
    cut = [video for video, products in jobs if any(isinstance(p, Segments) for p in products)]
    frames = _typical_length([video for video in cut if not _pictures(video)])
    sizes = (_entry_bytes(p, video, frames) for video, products in jobs for p in products)
    return sum(math.ceil(size / BLOCK) * BLOCK for size in sizes)


def _pictures(video: Video) -> int:
    """Its image files; none if it is a video file."""
    names = video.record.frames or (video.record.path,)
    return len(names) if is_image(names[0]) else 0


def _typical_length(videos: Sequence[Video]) -> float:
    """The mean over a few, as counting a video's frames reads all of it."""
    sample = videos[:: max(MOST_MEASURED, len(videos) // MOST_MEASURED)]
    lengths = [_length(video.record.files[0], video.digest) for video in sample]
    return fmean([length for length in lengths if length] or [1])


@lru_cache(1024)
def _length(file: Path, digest: str) -> int:
    try:
        return open_clip([file]).length
    except UnreadableError:  # Preparation will name it.
        return 0


def _entry_bytes(product: Cached, video: Video, typical_length: float) -> float:
    if isinstance(product, Segments):
        items = max(1, round((_pictures(video) or typical_length) / product.length))
        return items * (7 * product.size**2 + ITEM_HEADERS)
    crops = getattr(product, "crops", product)
    if not isinstance(crops, FaceCrops):
        return BLOCK
    views = 1 + len(crops.context)
    if isinstance(product, DepthMaps):
        item = 4 * product.size**2
    elif isinstance(product, FrozenFeatures):
        item = 4 * TYPICAL_FEATURES * views * max(1, product.copies)
    else:
        item = 3 * crops.size**2 * views
    return min(crops.frames, _pictures(video) or crops.frames) * (item + ITEM_HEADERS)


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
