"""Video distillation: each run of frames becomes one stabilised mean image (Eq. 2)."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from data_modules.errors import InputError, UnreadableError
from data_modules.media.clips import Clip
from data_modules.media.images import halve_towards, resize
from data_modules.media.products import Collector, Entry, Item
from data_modules.segments import motion

MATCHERS = {"freak": motion.FreakFeatures, "flow": motion.FlowFeatures, "none": None}
MIN_WORKING_SIDE = 160  # Smaller frames have too few corners, however small the output.


@dataclass(frozen=True)
class Segments:
    """A video's segments, which do not overlap, each distilled into three uint8 images.

    `mean` (S, S, 3) is Eq. 2, dark where frames had moved out of view; `coverage` (S, S, 1) is the
    share of frames that saw each pixel, 255 for all; `first` (S, S, 3) is the first frame.

    Args:
        size: Side S of the images, in pixels.
        length: Frames in a segment. A last piece is kept if it has half as many or stands alone.
        matcher: How camera motion is found: `freak` (the paper's; needs OpenCV contrib), `flow`
            (Lucas–Kanade; faster) or `none` (the plain mean, Eq. 3).
    """

    size: int = 224
    length: int = 40
    matcher: Literal["freak", "flow", "none"] = "freak"

    def __post_init__(self) -> None:
        for name, value in (("size", self.size), ("length", self.length)):
            if type(value) is not int or value < 1:
                raise InputError(f"a segment's {name} must be a positive integer, not {value!r}")
        if not isinstance(self.matcher, str) or self.matcher not in MATCHERS:
            raise InputError(f"unknown matcher {self.matcher!r}; choose from {', '.join(MATCHERS)}")

    def collector(self, clip: Clip) -> Collector:
        return _Distiller(self, clip.length)

    def item_sizes(self, frames: int) -> list[int]:
        return [7 * self.size**2] * max(1, round(frames / self.length))

    def check(self) -> None:
        if self.matcher == "freak":
            motion.require_freak()


class _Distiller:
    """Cuts a stream of frames into segments, holding only one running sum at a time."""

    def __init__(self, settings: Segments, frames: int) -> None:
        self._settings = settings
        tail = frames % settings.length
        self._end = frames if tail == frames or 2 * tail >= settings.length else frames - tail
        self._open: _Segment | None = None
        self._number = 0
        self._items: list[Item] = []
        self._frames = self._failures = 0

    def wants(self, index: int) -> bool:
        return index < self._end

    def add(self, index: int, frame: np.ndarray) -> None:
        number = index // self._settings.length
        if self._open and number == self._number:
            self._open.add(frame)
        else:
            self._close()
            self._open, self._number = _Segment(self._settings, frame), number

    def finish(self) -> Entry:
        self._close()
        if not self._items:  # An empty entry would be reported as a video without a face.
            raise UnreadableError("no frame of any segment can be decoded")
        note = f"motion could not be estimated for {self._failures} of {self._frames} frames"
        return Entry(self._items, note if self._failures else "")

    def _close(self) -> None:
        if segment := self._open:
            self._items.append(segment.item())
            self._frames += segment.frames
            self._failures += segment.tracker.failures if segment.tracker else 0
            self._open = None


class _Segment:
    """The sum of frames aligned with the first, at a working size of the video's own shape."""

    def __init__(self, settings: Segments, first: np.ndarray) -> None:
        self._size = settings.size
        self._first = self._shrink(first)
        self._sum = _with_coverage(self._first).astype(np.float32)
        features = MATCHERS[settings.matcher]
        self.tracker = motion.Tracker(features, self._first) if features else None
        self.frames = 1

    def add(self, frame: np.ndarray) -> None:
        frame = self._shrink(frame)
        if frame.shape != self._first.shape:  # Joined images may differ in size.
            frame = resize(frame, *self._first.shape[1::-1])
        layer = _with_coverage(frame)
        if self.tracker:
            layer = self.tracker.follow(frame).undo(layer)
        cv2.accumulate(layer, self._sum)
        self.frames += 1

    def item(self) -> Item:
        mean = self._output(self._sum / self.frames)
        first = self._output(_with_coverage(self._first).astype(np.float32))
        return {
            "mean": mean[..., :3].copy(),
            "coverage": mean[..., 3:].copy(),
            "first": first[..., :3].copy(),
        }

    def _shrink(self, frame: np.ndarray) -> np.ndarray:
        return halve_towards(frame, max(self._size, MIN_WORKING_SIDE))

    def _output(self, image: np.ndarray) -> np.ndarray:
        return resize(image, self._size, self._size).round().astype(np.uint8)


def _with_coverage(frame: np.ndarray) -> np.ndarray:
    """Add a channel of 255s. Warped and summed with the colours, it gives coverage for free."""
    return cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA)
