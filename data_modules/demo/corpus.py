"""Which of the benchmarks' real paths the corpus holds, and recording a video file for each.

Only what is missing is written, and never over anything else.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from data_modules.demo.camera import CAMERAS, Camera, film
from data_modules.demo.fields import generator
from data_modules.demo.recapture import as_print, as_replay
from data_modules.demo.scene import Portrait, build_scene, load_portraits, perform
from data_modules.errors import InputError, UnreadableError
from data_modules.media.clips import open_clip
from data_modules.progress import progress_bar
from data_modules.storage.files import atomic, write_text

Kind = Literal["live", "print", "replay"]
Row = tuple[str, int, Kind]

OULU_SUBJECTS = {"Train": range(1, 7), "Dev": range(21, 24), "Test": range(36, 42)}
CASIA_SUBJECTS = {"train": range(1, 7), "test": range(21, 26)}
REPLAY_SUBJECTS = {"train": (1, 2, 4, 6, 7, 8), "devel": (3, 5, 10), "test": (9, 11, 13, 14)}
MSU_SUBJECTS = {"train": (2, 3, 5, 6, 7, 8), "test": (1, 13, 14, 23, 24)}

OULU_KINDS: dict[int, Kind] = {1: "live", 2: "print", 3: "print", 4: "replay", 5: "replay"}


@dataclass(frozen=True)
class Take:
    """One clip to be made. `path` is relative to the dataset's folder."""

    dataset: str
    path: str
    subject: int
    kind: Kind


def plan_takes() -> list[Take]:
    return [Take(dataset, *row) for dataset, rows in DATASETS.items() for row in rows()]


def subject_lists() -> dict[str, str]:
    """The text of MSU-MFSD's two lists, by path under the corpus."""
    return {
        f"msu_mfsd/{split}_sub_list.txt": "\r\n".join(f"{subject:02d}" for subject in subjects)
        for split, subjects in MSU_SUBJECTS.items()
    }


def _oulu_npu() -> Iterator[Row]:
    for split, subjects in OULU_SUBJECTS.items():
        for turn, subject in enumerate(subjects):
            for phone, session, access in _oulu_conditions(turn, is_test=split == "Test"):
                path = f"{split}_files/{phone}_{session}_{subject:02d}_{access}.avi"
                yield path, subject, OULU_KINDS[access]


def _oulu_conditions(turn: int, is_test: bool) -> list[tuple[int, int, int]]:
    """(phone, session, access) of one subject's clips.

    Protocol 4 is the strictest, so a live clip, a print and a replay that it admits, on each phone
    in turn, fill every fold of every protocol. Two more clips make the protocols differ.
    """
    training, testing = (1 + turn % 2, (2, 4)), (3, (3, 5))
    session, attacks = testing if is_test else training
    other_session, other_attacks = training if is_test else testing
    admitted = [(1 + turn, session, access) for access in (1, *attacks)]
    others = [(6 - turn, other_session, access) for access in (1, other_attacks[turn % 2])]
    return admitted + others


def _casia_fasd() -> Iterator[Row]:
    for split, subjects in CASIA_SUBJECTS.items():
        for turn, subject in enumerate(subjects):
            folder = f"{split}_release/{turn + 1}"  # Numbers restart in the test folder.
            yield f"{folder}/{1 + turn % 2}.avi", subject, "live"
            yield f"{folder}/HR_1.avi", subject, "live"
            yield f"{folder}/{('3', '4', 'HR_2')[turn % 3]}.avi", subject, "print"
            yield f"{folder}/{('HR_4', '7', '8')[turn % 3]}.avi", subject, "replay"


def _replay_attack() -> Iterator[Row]:
    lights = ("controlled", "adverse")
    for split, subjects in REPLAY_SUBJECTS.items():
        for turn, subject in enumerate(subjects):
            client = f"client{subject:03d}_session01"
            for light in lights:
                yield f"{split}/real/{client}_webcam_authenticate_{light}_1.mov", subject, "live"
            attack = f"{split}/attack/{('hand', 'fixed')[turn % 2]}/attack"
            light, screen = lights[turn // 2 % 2], ("mobile", "highdef")[turn % 2]
            yield f"{attack}_print_{client}_highdef_photo_{light}.mov", subject, "print"
            yield f"{attack}_{screen}_{client}_{screen}_video_{light}.mov", subject, "replay"


def _msu_mfsd() -> Iterator[Row]:
    cameras = (("android", "mp4"), ("laptop", "mov"))
    for subjects in MSU_SUBJECTS.values():
        for turn, subject in enumerate(subjects):
            client = f"client{subject:03d}"
            for camera, suffix in cameras:
                yield f"scene01/real/real_{client}_{camera}_SD_scene01.{suffix}", subject, "live"
            (camera, suffix), screen = cameras[turn % 2], ("ipad", "iphone")[turn // 2 % 2]
            attack = f"scene01/attack/attack_{client}_{camera}_SD"
            yield f"{attack}_printed_photo_scene01.{suffix}", subject, "print"
            yield f"{attack}_{screen}_video_scene01.{suffix}", subject, "replay"


DATASETS = {
    "oulu_npu": _oulu_npu,
    "casia_fasd": _casia_fasd,
    "replay_attack": _replay_attack,
    "msu_mfsd": _msu_mfsd,
}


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


MARKER = "SIMULATED.txt"
VERSION = 2  # Raise this whenever a seed would give other files or other pixels.


def write_corpus(folder: Path, seed: int = 0, *, frames: int | None = None) -> None:
    """Write `oulu_npu`, `casia_fasd`, `replay_attack` and `msu_mfsd` under `folder`.

    Finished clips are kept, so that a second call continues the first.

    Args:
        folder: Where the four dataset folders go.
        seed: The same seed gives the same bytes.
        frames: The length of every clip. By default each has 80 to 100 frames.
    """
    if frames is not None and frames < 1:
        raise InputError(f"A clip cannot have {frames} frames. Ask for one or more.")
    try:
        _claim(folder, _notice(seed, frames))
        missing = [
            take for take in plan_takes() if not (folder / take.dataset / take.path).exists()
        ]
        if missing:
            # Imported late, so that a finished corpus costs no image libraries.

            record_all(missing, folder, seed, frames)
    except OSError as error:
        raise InputError(
            f"Cannot write the demo corpus to {folder}: {error.strerror or error}. "
            "Choose a folder that you can write to."
        ) from error


def _notice(seed: int, frames: int | None) -> str:
    length = "" if frames is None else f", {frames} frames a clip"
    return (
        "These clips are simulated from two public-domain portraits by `lightning_fas demo-data`.\n"
        "Only their names come from the real dataset: results on them say nothing about it.\n"
        f"Generator version {VERSION}, seed {seed}{length}.\n"
    )


def _claim(folder: Path, notice: str) -> None:
    """Mark the four folders as ours before any clip is written, once all four prove to be free."""
    for dataset in DATASETS:
        _check_free(folder / dataset, notice)
    texts = {f"{dataset}/{MARKER}": notice for dataset in DATASETS} | subject_lists()
    for path, text in texts.items():
        if not (folder / path).exists():
            write_text(folder / path, text)


def _check_free(dataset: Path, notice: str) -> None:
    marker = dataset / MARKER
    if marker.exists():
        if marker.read_text(encoding="utf-8", errors="replace") != notice:
            raise InputError(
                f"{dataset} was simulated with another seed, clip length or generator version "
                f"(see its {MARKER}). Delete the simulated datasets there or choose another folder."
            )
    elif dataset.exists() and any(not entry.name.startswith(".") for entry in dataset.iterdir()):
        raise InputError(
            f"{dataset} is not empty and has no {MARKER}, so it may be a real dataset. "
            "Choose another folder for the demo corpus."
        )
