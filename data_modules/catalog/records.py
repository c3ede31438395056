"""What a reader returns: labelled videos, before anything is decoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

LIVE, ATTACK = LABELS = ("live", "attack")
TRAIN, DEV, TEST = SPLITS = ("train", "dev", "test")

Box = tuple[float, float, float, float]
"""x, y, width and height in pixels of the upright frame."""


class RelativeBox(NamedTuple):
    """A box in fractions of the frame, for readers that do not know the frame's size."""

    x: float
    y: float
    width: float
    height: float


WHOLE_FRAME = RelativeBox(0, 0, 1, 1)
"""The box of a picture that is already a face crop."""


class Track(tuple[Box | None, ...]):
    """A video's shipped boxes, by frame. Frames without one are passed over, not searched."""

    __slots__ = ()

    @classmethod
    def of(cls, boxes: Mapping[int, Box | None]) -> "Track":
        # One frame more, because a lone box would stand for every frame.
        return cls(map(boxes.get, range(max(boxes) + 2)))


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    """One thing to score: a video, an image, or images joined as the frames of a video."""

    dataset: str
    root: Path
    path: str
    """POSIX path relative to `root`, or the name of the video that `frames` make up."""
    label: str
    subject: str = ""
    attack_type: str = ""
    split: str = ""
    frames: tuple[str, ...] = ()
    boxes: tuple[Box | None, ...] = ()
    extra: Mapping[str, str] = field(default_factory=dict)
    """Further columns, which pass through to the score files."""

    @property
    def is_live(self) -> bool:
        return self.label == LIVE

    @property
    def files(self) -> list[Path]:
        return [self.root / name for name in self.frames or (self.path,)]

    def __str__(self) -> str:
        return f"{self.dataset}/{self.path}"


@dataclass(frozen=True)
class Dataset:
    """The records found in one folder."""

    name: str
    root: Path
    records: Sequence[Record]
    benchmark: bool = False
    """A published dataset in its own layout, as opposed to a user's."""
    complete: bool = False
    """A benchmark with as many videos as were published."""
    simulated: bool = False
    origin: str = ""
    """The benchmark whose subject numbers it uses."""
    protocol: str = ""
    """What follows the @ in its name."""
    unseen_attack: str = ""
    """The attack type that is never trained on, and is the only one tested."""

    def subject_of(self, record: Record) -> str:
        """A benchmark's video without a subject stands for itself."""
        return record.subject or (record.path if self.benchmark else "")
