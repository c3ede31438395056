"""The face boxes that published datasets ship."""

import logging
import math
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data_modules.catalog.records import Box, Record, Track
from data_modules.storage.files import read_text

log = logging.getLogger(__name__)

MIN_SIDE = 8
"""Narrower boxes are a detector's failures, or zeros that stand for no face."""
LAST_FRAME = 100_000


@dataclass(frozen=True)
class Annotations:
    """A format with one row of numbers for each frame."""

    suffix: str
    """Replaces the video's extension."""
    box: Callable[..., Box | None]
    """Takes the first four numbers of a row, after the frame's."""
    numbered: bool = True
    """Whether a row starts with its frame's number. If not, rows count from the first frame."""

    def attach(
        self, records: Sequence[Record], tails: Sequence[str], files: Sequence[str]
    ) -> list[Record]:
        """Give each record the boxes of the file whose path ends in its tail, in any folder."""
        depths = {tail.count("/") + 1 for tail in tails}
        by_tail = {
            "/".join(file.lower().split("/")[-depth:]): file
            for file in files
            if file.lower().endswith(self.suffix.lower())
            for depth in depths
        }
        annotated = []
        for record, tail in zip(records, tails, strict=True):
            file = by_tail.get(f"{posixpath.splitext(tail)[0]}{self.suffix}".lower())
            boxes = self.read(record.root / file) if file else ()
            annotated.append(replace(record, boxes=boxes))
        if bare := [record for record in annotated if not record.boxes]:
            log.warning(
                f"{len(bare)} of {len(records)} videos have no usable {self.suffix} annotation, "
                f"such as {bare[0]}. Their faces will be detected. To use the shipped boxes, "
                "copy those files from the release again."
            )
        return annotated

    def read(self, file: Path) -> Track | tuple[()]:
        """A file's boxes by frame, or nothing if none is usable."""
        boxes = {}
        for line, numbers in enumerate(_rows(file)):
            frame, *values = numbers if self.numbered and numbers else (line, *numbers)
            if len(values) >= 4 and 0 <= frame <= LAST_FRAME:
                boxes[int(frame)] = self.box(*values[:4])
        return Track.of(boxes) if any(boxes.values()) else ()


def from_size(x: float, y: float, width: float, height: float) -> Box | None:
    return (x, y, width, height) if min(width, height) >= MIN_SIDE else None


def from_corners(left: float, top: float, right: float, bottom: float) -> Box | None:
    return from_size(left, top, right - left, bottom - top)


def from_eyes(x1: float, y1: float, x2: float, y2: float) -> Box | None:
    """The box that our detector draws around such eyes: these are its median proportions."""
    if (x1, y1) == (0, 0) or (x2, y2) == (0, 0):
        return None
    span = math.dist((x1, y1), (x2, y2))
    width, height = 2.15 * span, 2.7 * span
    box = (x1 + x2 - width) / 2, (y1 + y2) / 2 - span, width, height
    return from_size(*(round(value, 1) for value in box))


def _rows(file: Path) -> Iterator[list[float]]:
    """Each line's numbers. A damaged line has none, like that of a frame without a face."""
    for line in read_text(file).splitlines():
        try:
            numbers = list(map(float, line.replace(",", " ").split()))
        except ValueError:
            numbers = []
        yield numbers if all(map(math.isfinite, numbers)) else []
