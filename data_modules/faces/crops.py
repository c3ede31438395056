"""Face crops: a few frames of one person, spread over a video."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from data_modules.catalog.records import Box, RelativeBox, Track
from data_modules.errors import InputError, UnreadableError
from data_modules.faces.detection import MTCNN, FaceDetector
from data_modules.faces.quality import Quality
from data_modules.media.clips import Clip
from data_modules.media.images import resize
from data_modules.media.products import Collector, Entry, Item, extract, join_notes

Window = tuple[int, int, int, int]
"""A part of a frame: left, top, width and height."""

MAX_SEARCHES = 300
"""Frames searched in a video without a face, which bounds the time that a long one takes."""


@dataclass(frozen=True)
class Faces(Entry):
    """The items of the largest person, and in `others` those of everyone else."""

    others: Sequence[list[Item]] = ()


@dataclass(frozen=True)
class FaceCrops:
    """Items hold `crop` (size, size, 3) uint8, and its `frame` index, face `box` and `quality`.

    With further margins in `context`, they also hold those crops: `context` (K, size, size, 3).
    `crop_boxes` (1 + K, 4) is the face's box in each crop, and `crowded` says that the video shows
    other faces too. `exact` is explained at `crop_window`.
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

    def item(self, index: int, frame: np.ndarray, box: Box) -> Item:
        box = _in_pixels(box, frame)
        margins = (self.margin, *self.context)
        windows = [crop_window(frame, box, margin, self.exact) for margin in margins]
        crop, *wider = (resize(_cut(frame, window), self.size, self.size) for window in windows)
        face = _cut(frame, crop_window(frame, box, 0, exact=True))
        item = {
            "crop": crop,
            "frame": np.array(index),
            "box": np.array(box, np.float32),
            "crop_boxes": np.array([self.size * _within(box, w) for w in windows], np.float32),
            "quality": np.array(Quality.of(frame, face), np.float32),
            "crowded": np.array(False),
        }
        return item | ({"context": np.stack(wider)} if wider else {})


def crop_window(frame: np.ndarray, box: Box, margin: float, exact: bool = False) -> Window:
    """The square around `box`, `margin` larger, slid and if need be cut to fit the frame.

    Padding would invent pixels, and tell a model how near the edge the face was. A cut square is
    squeezed when it is resized, which tells it the frame's shape. With `exact`, such a square
    shrinks instead, and a margin of zero gives the box itself, which any cropping of the picture
    leaves the same.
    """
    x, y, width, height = _in_pixels(box, frame)
    rows, columns = frame.shape[:2]
    if not _overlaps(box, frame):
        raise UnreadableError(f"the face box {box} is outside the {columns}×{rows} frame")
    if exact and not margin:
        left, top = max(0, math.floor(x)), max(0, math.floor(y))
        right, bottom = min(columns, math.ceil(x + width)), min(rows, math.ceil(y + height))
        return left, top, right - left, bottom - top
    side = max(1, round(max(width, height) * (1 + margin)))
    side = min(side, rows, columns) if exact else side
    left = max(0, min(round(x + (width - side) / 2), columns - side))
    top = max(0, min(round(y + (height - side) / 2), rows - side))
    return left, top, min(side, columns), min(side, rows)


def _cut(frame: np.ndarray, window: Window) -> np.ndarray:
    left, top, width, height = window
    return frame[top : top + height, left : left + width]


def _within(box: Box, window: Window) -> np.ndarray:
    """`box` in fractions of `window`."""
    return (np.array(box) - (*window[:2], 0, 0)) / np.tile(window[2:], 2)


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
        boxes = [given] if given else self._detect(index, frame)
        if not boxes:
            self.next_index = index + math.ceil(self.clip.length / MAX_SEARCHES)
            return
        self.detections.append([self.settings.item(index, frame, box) for box in boxes])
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
        return Faces(items, join_notes(f"{most} faces; scored the largest", note), others)

    def _detect(self, index: int, frame: np.ndarray) -> list[Box]:
        thorough = index >= self.next_thorough
        if thorough:
            self.next_thorough = index + self.clip.length // (2 * self.settings.frames)
        return self.settings.detector(frame, thorough)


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
