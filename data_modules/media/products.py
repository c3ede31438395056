"""What can be derived from a video's frames, and the single decoding pass that derives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from data_modules.media.clips import Clip

Item = dict[str, np.ndarray]

NO_FACE, UNREADABLE = "no_face", "unreadable"
"""Why a video has no items."""


@dataclass(frozen=True)
class Entry:
    """One product of one video: its items (crops, segments) and a remark for the user.

    No items means that no face was found.
    """

    items: list[Item]
    note: str = ""


def join_notes(*notes: str) -> str:
    return "; ".join(filter(None, notes))


class Collector(Protocol):
    """Receives one video's frames in order. A damaged frame's index is skipped."""

    def wants(self, index: int) -> bool: ...

    def add(self, index: int, frame: np.ndarray) -> None:
        """Take an (H, W, 3) uint8 RGB frame, which other collectors share."""

    def finish(self) -> Entry: ...


class Product(Protocol):
    """A frozen dataclass of settings. Its fields and its code key the cache."""

    def __hash__(self) -> int: ...

    def collector(self, clip: Clip) -> Collector: ...

    def check(self) -> None:
        """Fail now, before any worker starts, if a needed model or library is missing."""

    def item_sizes(self, frames: int) -> list[int]:
        """The bytes of each item that a video of so many frames gives."""


@runtime_checkable
class Derived(Protocol):
    """Like a product, but made from the cached `crops` and not from frames."""

    @property
    def crops(self) -> Product: ...

    def __hash__(self) -> int: ...

    def derive(self, crops: Entry) -> Entry: ...

    def check(self) -> None: ...

    def item_sizes(self, frames: int) -> list[int]: ...


def extract(clip: Clip, products: Sequence[Product]) -> list[Entry]:
    """Decode `clip` once and return an entry for each product."""
    length, collectors = clip.length, [product.collector(clip) for product in products]
    for index, frame in clip.frames(lambda index: any(c.wants(index) for c in collectors)):
        for collector in collectors:
            if collector.wants(index):
                collector.add(index, frame)
    if clip.length != length:  # The crops and segments were laid out for frames that never came.
        return extract(clip, products)
    return [collector.finish() for collector in collectors]
