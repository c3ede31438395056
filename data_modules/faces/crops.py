"""Face crops: a few frames of one person, spread over a video."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from data_modules.catalog.records import Box, RelativeBox, Track
from data_modules.errors import InputError, UnreadableError
from data_modules.faces.detection import MTCNN, FaceDetector
from data_modules.media.clips import Clip
from data_modules.media.products import Collector, Entry, Item, extract, join_notes

MAX_SEARCHES = 300
"""Frames searched in a video without a face, which bounds the time that a long one takes."""


class Quality(NamedTuple):
    """How well a picture shows a face."""

    exposure: float
    """The level, of 255, that the brightest 1% of the whole picture reach."""
    height: float = 0.0
    """Of the face, in pixels; zero if there is none."""
    sharpness: float = 0.0
    """The contrast of the face's fine detail over that of its coarse features."""
    blockiness: float = 0.0
    """How much more the face changes at the edges of JPEG's blocks than inside them."""
    noise: float = 0.0
    """The standard deviation of the face's noise, in grey levels."""


@dataclass(frozen=True)
class Faces(Entry):
    """The items of the largest person, and in `others` those of everyone else."""

    others: Sequence[list[Item]] = ()


@dataclass(frozen=True)
class FaceCrops:
    """Items hold `crop` (size, size, 3) uint8, and its `frame` index, face `box` and `quality`.

    With further margins in `context`, they also hold those crops: `context` (K, size, size, 3).
    `crop_boxes` (1 + K, 4) is the face's box in each crop, and `crowded` says that the video shows
    other faces too. `exact` is explained at `cutting.crop_window`.
    """

    size: int = 256
    margin: float = 0.1
    frames: int = 8
    context: tuple[float, ...] = ()
    detector: FaceDetector = field(default=MTCNN(), repr=False)
    exact: bool = False

    def __post_init__(self) -> None:
        if self.size < 16 or min((self.margin, *self.context)) < 0 or self.frames < 1:
            raise InputError(f"Face crops need size ≥ 16, margin ≥ 0 and frames ≥ 1, not {self}.")

    def check(self) -> None:
        self.detector.check()

    def item_sizes(self, frames: int) -> list[int]:
        return [3 * self.size**2 * (1 + len(self.context))] * min(frames, self.frames)

    def collector(self, clip: Clip) -> Collector:
        return (TrackCollector if isinstance(clip.boxes, Track) else FaceCollector)(self, clip)

    def faces(self, index: int, frame: np.ndarray, thorough: bool = True) -> list[Item]:
        """An item for each face that the detector finds, largest first."""
        return [self.item(index, frame, box) for box in self.detector(frame, thorough)]

    def item(self, index: int, frame: np.ndarray, box: Box) -> Item:
        box = _in_pixels(box, frame)
        if not _overlaps(box, frame):
            rows, columns = frame.shape[:2]
            raise UnreadableError(f"the face box {box} is outside the {columns}×{rows} frame")
        return self.cut(frame, box) | self.place(index, box)

    @staticmethod
    def place(index: int, box: Box) -> Item:
        where = {"frame": np.array(index), "box": np.array(box, np.float32)}
        return where | {"crowded": np.array(False)}

    # An exported model does these two in its graph, and so never imports torch.

    def cut(self, frame: np.ndarray, box: Box) -> Item:
        from data_modules.faces.cutting import cut_face
        from data_modules.faces.pixels import as_tensor

        pixels, face = as_tensor(frame), as_tensor(np.array(box, np.float64))
        arrays = cut_face(pixels, face, self.size, (self.margin, *self.context), self.exact)
        return {name: array.numpy() for name, array in arrays.items()}

    def exposure(self, frame: np.ndarray) -> float:
        from data_modules.faces.pixels import as_tensor
        from data_modules.faces.quality import exposure_of

        return float(exposure_of(as_tensor(frame)))


def _in_pixels(box: Box, frame: np.ndarray) -> Box:
    if not isinstance(box, RelativeBox):
        return box
    rows, columns = frame.shape[:2]
    return box.x * columns, box.y * rows, box.width * columns, box.height * rows


def _overlaps(box: Box, frame: np.ndarray) -> bool:
    x, y, width, height = _in_pixels(box, frame)
    return -width < x < frame.shape[1] and -height < y < frame.shape[0]


class TrackCollector:
    """Spreads the crops over the annotated frames, and detects only if none of them gives one."""

    def __init__(self, settings: FaceCrops, clip: Clip) -> None:
        self.settings, self.clip = settings, clip
        self.boxes = {index: box for index, box in enumerate(clip.boxes[: clip.length]) if box}
        self.items: list[Item] = []
        self.next_index = 0

    def wants(self, index: int) -> bool:
        unfinished = len(self.items) < self.settings.frames
        return unfinished and index >= self.next_index and index in self.boxes

    def add(self, index: int, frame: np.ndarray) -> None:
        if not _overlaps(self.boxes[index], frame):
            return
        self.items.append(self.settings.item(index, frame, self.boxes[index]))
        if later := [other for other in self.boxes if other > index]:
            remaining = max(1, self.settings.frames - len(self.items))
            self.next_index = later[max(1, len(later) // remaining) - 1]

    def finish(self) -> Entry:
        if self.items:
            return Entry(self.items)
        return extract(replace(self.clip, boxes=()), [self.settings])[0]


class FaceCollector:
    """Searches on until it finds a face, then jumps so that the remaining crops spread evenly."""

    def __init__(self, settings: FaceCrops, clip: Clip) -> None:
        self.settings, self.clip = settings, clip
        self.detections: list[list[Item]] = []
        self.next_index = 0
        self.next_thorough = 0
        self.searched = 0

    def wants(self, index: int) -> bool:
        return index >= self.next_index and len(self.detections) < self.settings.frames

    def add(self, index: int, frame: np.ndarray) -> None:
        self.searched += 1
        given = self.clip.box(index)
        faces = [self.settings.item(index, frame, given)] if given else self._detect(index, frame)
        if not faces:
            self.next_index = index + math.ceil(self.clip.length / MAX_SEARCHES)
            return
        self.detections.append(faces)
        remaining = max(1, self.settings.frames - len(self.detections))
        self.next_index = index + max(1, (self.clip.length - 1 - index) // remaining)
        self.next_thorough = 0

    def finish(self) -> Entry:
        found, most = len(self.detections), max(map(len, self.detections), default=0)
        few = 0 < 2 * found < min(self.settings.frames, self.clip.length)
        note = f"a face was found in only {found} of {self.searched} frames" if few else ""
        if most <= 1:
            return Entry([faces[0] for faces in self.detections], note)
        largest, *others = _people(self.detections)
        items = [item | {"crowded": np.array(True)} for item in largest]
        return Faces(items, join_notes(crowd_note(most), note), others)

    def _detect(self, index: int, frame: np.ndarray) -> list[Item]:
        thorough = index >= self.next_thorough
        if thorough:
            self.next_thorough = index + self.clip.length // (2 * self.settings.frames)
        return self.settings.faces(index, frame, thorough)


def crowd_note(count: int) -> str:
    return f"{count} faces; scored the largest" if count > 1 else ""


def _people(detections: list[list[Item]]) -> list[list[Item]]:
    """Link faces from frame to frame, nearest first. Whoever fills the most area comes first."""
    tracks: list[list[Item]] = []
    for faces in detections:
        pairs = sorted(
            (_distance(track[-1]["box"], face["box"]), t, f)
            for t, track in enumerate(tracks)
            for f, face in enumerate(faces)
        )
        linked: dict[int, int] = {}
        for distance, t, f in pairs:
            if distance < 1.5 and f not in linked and t not in linked.values():
                linked[f] = t
                tracks[t].append(faces[f])
        tracks += [[face] for f, face in enumerate(faces) if f not in linked]
    return sorted(tracks, key=lambda track: -sum(face["box"][2:].prod() for face in track))


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    """The move in face heights, plus the change of size in octaves."""
    move = np.linalg.norm(a[:2] + a[2:] / 2 - b[:2] - b[2:] / 2) / max(a[3], b[3])
    return float(move + abs(np.log2(a[3] / b[3])))
