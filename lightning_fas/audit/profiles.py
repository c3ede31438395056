"""The few numbers and thumbnails that an audit needs of each video, cached like any product."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from data_modules.cache.preparation import prepare
from data_modules.cache.store import Cache, Video
from data_modules.catalog.records import Record
from data_modules.errors import UnreadableError
from data_modules.faces import FaceCrops
from data_modules.media.clips import Clip
from data_modules.media.images import resize
from data_modules.media.products import Entry

SIDE = 32
PARTS = 3
SAMPLES = 48
"""Frames averaged into a video's thumbnails. Single frames would differ at another frame rate."""
FIRST_FACE = FaceCrops(size=SIDE, frames=1)


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """One readable video."""

    record: Record
    digest: str
    thumbnails: np.ndarray
    """(PARTS, SIDE, SIDE) uint8 grey: the mean of each part of the video. A still has one."""
    measures: dict[str, float]
    """Those of the face are NaN if none was found."""

    @property
    def has_face(self) -> bool:
        return not math.isnan(self.measures["face_size"])


@dataclass(frozen=True)
class Profiles:
    """One item a video. The search for a face is the one that training makes."""

    faces: FaceCrops = FIRST_FACE

    def check(self) -> None:
        self.faces.check()

    def item_sizes(self, frames: int) -> list[int]:
        return [PARTS * SIDE**2]

    def collector(self, clip: Clip) -> "_Profiler":
        return _Profiler(self, clip)


def profile(records: Sequence[Record], cache: Cache) -> tuple[list[Profile], list[Video]]:
    """The profiles of the readable records, and the videos that could not be read."""
    product = Profiles()
    videos = prepare({record: [product] for record in records}, cache).values()
    profiles = []
    for video in (video for video in videos if not video.problem):
        item = cache.read(video, product, 0)
        thumbnails = item.pop("thumbnails")
        measures = {name: float(value) for name, value in item.items()}
        measures["file_size"] = sum(file.stat().st_size for file in video.record.files) / 1000
        profiles.append(Profile(video.record, video.digest, thumbnails, measures))
    return profiles, [video for video in videos if video.problem]


class _Profiler:
    def __init__(self, settings: Profiles, clip: Clip) -> None:
        self.length = clip.length
        self.faces = settings.faces.collector(clip)
        self.stride = math.ceil(clip.length / SAMPLES)
        self.samples: list[np.ndarray] = []
        self.pixels = 0

    def wants(self, index: int) -> bool:
        return index % self.stride == 0 or self.faces.wants(index)

    def add(self, index: int, frame: np.ndarray) -> None:
        if index % self.stride == 0:
            self.samples.append(resize(_grey(frame), SIDE, SIDE))
            self.pixels = frame.shape[0] * frame.shape[1]
        if self.faces.wants(index):
            self.faces.add(index, frame)

    def finish(self) -> Entry:
        if not self.samples:
            raise UnreadableError("no frame can be decoded")
        parts = np.array_split(self.samples, PARTS if len(self.samples) >= PARTS else 1)
        face = next(iter(self.faces.finish().items), None)
        item = {
            "thumbnails": np.round([part.mean(axis=0) for part in parts]).astype(np.uint8),
            "brightness": np.mean(self.samples),
            "face_brightness": _grey(face["crop"]).mean() if face else math.nan,
            "face_size": math.sqrt(face["box"][2:].prod()) if face else math.nan,
            "resolution": self.pixels / 1e6,
            "duration": self.length,
        }
        return Entry([{name: np.array(value) for name, value in item.items()}])


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
