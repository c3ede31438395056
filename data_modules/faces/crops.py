"""Face crops: a few frames of one person, spread over a video."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from data_modules.catalog.records import Box, RelativeBox, Track
from data_modules.errors import InputError, UnreadableError
from data_modules.faces.detection import MTCNN, FaceDetector
from data_modules.media.clips import Clip
from data_modules.media.images import resize
from data_modules.media.products import Collector, Entry, Item, extract

MAX_SEARCHES = 300
"""Frames searched in a video without a face, which bounds the time that a long one takes."""


@dataclass(frozen=True)
class FaceCrops:
    """Items hold `crop` (size, size, 3) uint8, and its `frame` index and face `box`.

    With further margins in `context`, they also hold those crops: `context` (K, size, size, 3).
    """

    size: int = 256
    margin: float = 0.1
    frames: int = 8
    context: tuple[float, ...] = ()
    detector: FaceDetector = field(default=MTCNN(), repr=False)

    def __post_init__(self) -> None:
        if self.size < 16 or min((self.margin, *self.context)) < 0 or self.frames < 1:
            raise InputError(f"Face crops need size ≥ 16, margin ≥ 0 and frames ≥ 1, not {self}.")

    def check(self) -> None:
        self.detector.check()

    def item_sizes(self, frames: int) -> list[int]:
        return [3 * self.size**2 * (1 + len(self.context))] * min(frames, self.frames)

    def collector(self, clip: Clip) -> Collector:
        return (TrackCollector if isinstance(clip.boxes, Track) else FaceCollector)(self, clip)

    def item(self, index: int, frame: np.ndarray, box: Box) -> Item:
        box = _in_pixels(box, frame)
        crop, *wider = (crop_face(frame, box, m, self.size) for m in (self.margin, *self.context))
        item = {"crop": crop, "frame": np.array(index), "box": np.array(box, np.float32)}
        return item | ({"context": np.stack(wider)} if wider else {})


def crop_face(frame: np.ndarray, box: Box, margin: float, size: int) -> np.ndarray:
    """The square around `box`, `margin` larger, slid and if need be cut to fit the frame.

    Padding would invent pixels, and tell a model how near the edge the face was.
    """
    x, y, width, height = _in_pixels(box, frame)
    rows, columns = frame.shape[:2]
    if not _overlaps(box, frame):
        raise UnreadableError(f"the face box {box} is outside the {columns}×{rows} frame")
    side = max(1, round(max(width, height) * (1 + margin)))
    left = max(0, min(round(x + (width - side) / 2), columns - side))
    top = max(0, min(round(y + (height - side) / 2), rows - side))
    return resize(frame[top : top + side, left : left + side], size, size)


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

    def wants(self, index: int) -> bool:
        return index >= self.next_index and len(self.detections) < self.settings.frames

    def add(self, index: int, frame: np.ndarray) -> None:
        given = self.clip.box(index)
        boxes = [given] if given else self._detect(index, frame)
        if not boxes:
            self.next_index = index + math.ceil(self.clip.length / MAX_SEARCHES)
            return
        self.detections.append([self.settings.item(index, frame, box) for box in boxes])
        remaining = max(1, self.settings.frames - len(self.detections))
        self.next_index = index + max(1, (self.clip.length - 1 - index) // remaining)
        self.next_thorough = 0

    def finish(self) -> Entry:
        most = max(map(len, self.detections), default=0)
        if most <= 1:
            return Entry([faces[0] for faces in self.detections])
        return Entry(_largest_person(self.detections), f"{most} faces; scored the largest")

    def _detect(self, index: int, frame: np.ndarray) -> list[Box]:
        thorough = index >= self.next_thorough
        if thorough:
            self.next_thorough = index + self.clip.length // (2 * self.settings.frames)
        return self.settings.detector(frame, thorough)


def _largest_person(detections: list[list[Item]]) -> list[Item]:
    """Link faces from frame to frame, nearest first, and keep whoever fills the most area."""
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
    return max(tracks, key=lambda track: sum(face["box"][2:].prod() for face in track))


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    """The move in face heights, plus the change of size in octaves."""
    move = np.linalg.norm(a[:2] + a[2:] / 2 - b[:2] - b[2:] / 2) / max(a[3], b[3])
    return float(move + abs(np.log2(a[3] / b[3])))
