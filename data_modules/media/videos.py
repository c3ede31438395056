"""Decoding a video in order, since seeks go wrong at variable frame rates."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import parent_process
from pathlib import Path

import cv2
import numpy as np

from data_modules.errors import UnreadableError
from data_modules.media.containers import TRUNCATED, ends_in_zeros, is_truncated
from data_modules.media.images import check_size

MAX_FRAMES = 200_000
MAX_GAP = 1000
"""OpenCV answers a damaged frame as it does the end. After this many in a row, it is the end."""

Wanted = Callable[[int], bool]


def count_frames(path: Path) -> int:
    """Count packets without decoding them: the count in the header is often wrong."""
    if is_truncated(path):
        raise UnreadableError(TRUNCATED)
    count = 0
    with _capture(path, cv2.CAP_PROP_FORMAT, -1) as capture:
        declared = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        for index in _grabbed(capture):
            if (count := index + 1) > MAX_FRAMES:
                raise UnreadableError(f"over {MAX_FRAMES:,} frames; cut it into shorter videos")
    if count < declared and ends_in_zeros(path):
        raise UnreadableError(TRUNCATED)
    return count


def decode(path: Path, wanted: Wanted) -> Iterator[tuple[int, np.ndarray | None]]:
    """Each intact frame's index and, if it is `wanted`, its upright (H, W, 3) RGB pixels."""
    threads = 1 if parent_process() else 0  # Workers have a core each. Zero takes them all.
    with _capture(path, cv2.CAP_PROP_N_THREADS, threads) as capture:
        for index in _grabbed(capture):
            frame = capture.retrieve()[1] if wanted(index) else None
            yield index, None if frame is None else cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def _grabbed(capture: cv2.VideoCapture) -> Iterator[int]:
    index, last = 0, -1
    while index - last <= MAX_GAP:
        if capture.grab():
            yield (last := index)
        index += 1
    if last < 0:
        raise UnreadableError("no frame can be decoded")


@contextmanager
def _capture(path: Path, *options: int) -> Iterator[cv2.VideoCapture]:
    # An absolute path cannot be taken for a URL.
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, list(options))
    try:
        if not capture.isOpened():
            raise UnreadableError("not an image or video that can be decoded")
        check_size(capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        yield capture
    finally:
        capture.release()
