"""From planned takes to video files."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from data_modules.demo.camera import CAMERAS, Camera, film
from data_modules.demo.plan import Take
from data_modules.demo.recapture import as_print, as_replay
from data_modules.demo.scene import Portrait, build_scene, load_portraits, perform
from data_modules.errors import InputError, UnreadableError
from data_modules.media.clips import open_clip
from data_modules.progress import progress_bar
from data_modules.storage.files import atomic
from data_modules.transforms.fields import generator

LENGTHS = (80, 100)
CODECS = {".avi": "MJPG", ".mov": "jpeg", ".mp4": "mp4v"}
ATTACKS = {"print": as_print, "replay": as_replay}
MAX_THREADS = 8


def record_all(takes: Sequence[Take], folder: Path, seed: int, frames: int | None) -> None:
    """Write the takes under `folder`. Threads are enough, because OpenCV releases the GIL."""
    portraits = load_portraits()

    def record(take: Take) -> None:
        length = frames or clip_length(take, seed)
        footage = render(take, portraits, seed, length)
        _write_video(folder / take.dataset / take.path, footage, CAMERAS[take.dataset], length)

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS))
    try:
        with progress_bar("Simulating", len(takes), "clip") as bar:
            for _ in pool.map(record, takes):
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)


def clip_length(take: Take, seed: int) -> int:
    rng = generator(seed, take.dataset, take.path, "length")
    return int(rng.integers(*LENGTHS, endpoint=True))


def render(
    take: Take, portraits: Sequence[Portrait], seed: int, length: int
) -> Iterator[np.ndarray]:
    """(H, W, 3) uint8 RGB frames. All of a subject's clips, live or not, share one scene."""
    camera = CAMERAS[take.dataset]
    portrait = portraits[take.subject % len(portraits)]
    scene = build_scene(generator(seed, take.dataset, take.subject), portrait, camera.scene_size)
    rng = generator(seed, take.dataset, take.path)
    views = perform(rng, scene, length)
    if take.kind in ATTACKS:
        views = ATTACKS[take.kind](rng, views, camera.scene_size, length)
    return film(rng, camera, views, length)


def _write_video(path: Path, footage: Iterator[np.ndarray], camera: Camera, length: int) -> None:
    codec = CODECS[path.suffix]
    with atomic(path.absolute()) as temporary:
        fourcc = cv2.VideoWriter.fourcc(*codec)
        writer = cv2.VideoWriter(str(temporary), cv2.CAP_FFMPEG, fourcc, camera.fps, camera.size)
        try:
            for frame in footage:
                writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        finally:
            writer.release()
        # A VideoWriter fails in silence, so the only proof is to read the file back.
        if _stored_length(temporary) != length:
            raise InputError(
                f"OpenCV could not write {path}. Check that the folder is writable, that the disk "
                f"has room, and that this build of OpenCV has the {codec} encoder."
            )


def _stored_length(path: Path) -> int:
    try:
        return open_clip([path]).length
    except UnreadableError:
        return 0
