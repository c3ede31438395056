"""What a published dataset's reader is made of: its pattern of paths, and the boxes it ships."""

import logging
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from data_modules.catalog.records import Box, Record, Track
from data_modules.errors import InputError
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
    """Takes the first `columns` numbers of a row, after the frame's."""
    columns: int = 4
    numbered: bool = True
    """Whether a row starts with its frame's number. If not, rows count from the first frame."""

    def attach(
        self, records: Sequence[Record], tails: Sequence[str], files: Sequence[str]
    ) -> list[Record]:
        """Give each record the boxes of the file that ends like its tail, in whatever wrapper."""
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
                f"such as {bare[0]}. Their faces will be detected."
            )
        return annotated

    def read(self, file: Path) -> Track | tuple[()]:
        """A file's boxes by frame, or nothing if none is usable."""
        boxes = {}
        for line, numbers in enumerate(_rows(file)):
            frame, *values = numbers if self.numbered and numbers else (line, *numbers)
            if len(values) >= self.columns and 0 <= frame <= LAST_FRAME:
                boxes[int(frame)] = self.box(*values[: self.columns])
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


Match = re.Match[str]
"""`match.string` is a file's relative path, and `match["tail"]` the part that was recognised."""
Reader = Callable[[str, Path, Sequence[Match]], list[Record]]
"""(dataset name, folder, matches) -> records."""
Facts = tuple[str, str, str, str, dict[str, str]]
"""A file's label, subject, attack type, split and further columns."""


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A published dataset, recognised by the last components of its files' paths.

    Wrapper folders vary and may be called anything, so no label comes from above the match.
    """

    name: str
    title: str
    pattern: str
    """Matches the end of a media file's path, in any letter case."""
    read: Reader
    tree: str
    source: str
    """Where to apply for it."""
    published: int | None = None
    letter: str = ""
    protocols: Mapping[str, Callable[[Record], bool]] = field(default_factory=dict)
    """Named subsets, chosen as `name@protocol`."""
    annotations: Annotations | None = None
    confirm: Callable[[Path, Sequence[str]], bool] | None = None
    """(home, tails) -> whether they are this dataset, where a user's files could match too."""
    origin: str = ""
    """The benchmark whose people it shows, if it was made from another."""

    def claim(self, files: Iterable[str], root: Path) -> dict[str, list[str]]:
        """The tails of this dataset's files, by their home: the part of the path before them."""
        homes = defaultdict(list)
        for match in self._match(files):
            homes[home_of(match)].append(match["tail"])
        return {
            home: tails
            for home, tails in homes.items()
            if self.confirm is None or self.confirm((root / home).absolute(), tails)
        }

    def parse(self, files: Iterable[str], root: Path) -> list[Match]:
        """Match claimed files, of which there must be a single copy. A link to it is no copy."""
        found: dict[str, Match] = {}
        for match in self._match(files):
            first = found.setdefault(match["tail"].lower(), match)
            if first is not match and not (root / first.string).samefile(root / match.string):
                raise InputError(
                    f"{root} holds two copies of {self.title}: {first.string} and "
                    f"{match.string}. Name the folder of one copy."
                )
        return list(found.values())

    def missing(self, root: Path | None) -> InputError:
        where = f"was not found under {root}" if root else "is named, but --data.root is not set"
        return InputError(
            f"{self.title} {where}.\n"
            f"  Expected, in a folder of any name: {self.tree}\n"
            f"  Apply for it at: {self.source}\n"
            "  Set --data.root (for make, DATA=) to the folder that holds your datasets."
        )

    def _match(self, files: Iterable[str]) -> Iterator[Match]:
        # Trying the pattern after each slash is several times faster than searching for it.
        regex = re.compile(rf"(?:.*/)?(?P<tail>{self.pattern})", re.IGNORECASE | re.DOTALL)
        return filter(None, map(regex.fullmatch, files))


def read_each(describe: Callable[[dict[str, str]], Facts], boxes: tuple[Box, ...] = ()) -> Reader:
    """A reader for files whose names say everything. `describe` takes `fields_of` a match."""

    def record(name: str, root: Path, match: Match) -> Record:
        label, subject, kind, split, extra = describe(fields_of(match))
        return Record(name, root, match.string, label, subject, kind, split, (), boxes, extra)

    return lambda name, root, matches: [record(name, root, match) for match in matches]


def home_of(match: Match) -> str:
    return match.string[: match.start("tail")]


def fields_of(match: Match) -> dict[str, str]:
    """The named groups in lower case, with the subject free of leading zeros."""
    fields = {name: value.lower() for name, value in match.groupdict("").items()}
    return fields | {"subject": fields["subject"] and str(int(fields["subject"]))}
