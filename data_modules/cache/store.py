"""The lossless cache of crops, segments and what is derived from crops, by content and settings."""

import io
import logging
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from data_modules.cache.folder import DIGESTS, cache_folder
from data_modules.catalog.records import Record
from data_modules.errors import InputError, UnreadableError
from data_modules.media.clips import open_clip
from data_modules.media.products import Derived, Entry, Item, Product, extract, join_notes
from data_modules.storage.digests import digest_of, file_digests, video_digest
from data_modules.storage.files import atomic, make_private_folder

log = logging.getLogger(__name__)

Cached = Product | Derived
DAMAGE = (OSError, BadZipFile, EOFError, KeyError, ValueError, RuntimeError, zlib.error)


@dataclass(frozen=True, slots=True, eq=False)
class Video:
    """A record after preparation."""

    record: Record
    digest: str = ""
    """The hash of its bytes."""
    count: int = 0
    """Its crops or segments; none if it cannot be used."""
    problem: str = ""
    """`no_face`, `unreadable`, or empty."""
    note: str = ""

    @property
    def reason(self) -> str:
        return ": ".join(filter(None, (self.problem, self.note)))


class Cache:
    """One NumPy archive for each video and product. Writes are atomic, so runs can share it."""

    def __init__(self) -> None:
        self.folder = cache_folder()
        self.digests = self.folder / DIGESTS
        self._opened = time.time()

    def create(self) -> None:
        try:
            make_private_folder(self.digests)
        except OSError as error:
            raise InputError(
                f"Cannot make the cache in {self.folder}: {error.strerror}. Set $FAS_CACHE to a "
                "folder that you can write to."
            ) from error

    def path(self, video: Video, product: Cached) -> Path:
        boxes = video.record.boxes
        key = digest_of(video.digest, boxes) if any(boxes) else video.digest
        return self.folder / _folder_name(product) / key[:2] / f"{key}.npz"

    def summary(self, video: Video, product: Cached) -> tuple[int, str] | None:
        """The entry's item count and note; None if it is missing or damaged."""
        try:
            with self._open(video, product) as archive:
                return int(_array(archive, "count")), str(_array(archive, "note"))
        except DAMAGE:
            return None

    def read(self, video: Video, product: Cached, position: int) -> Item:
        """One item. An entry that fails its checksum is made again."""
        try:
            return self._read(video, product, position)
        except DAMAGE:
            log.warning(f"Rebuilding the damaged or missing cache entry of {video.record}.")
            self.build(video, [product])
            return self._read(video, product, position)

    def build(self, video: Video, products: Sequence[Cached]) -> None:
        """Make and store `products`, in one decoding pass."""
        if decoded := [p for p in products if not isinstance(p, Derived)]:
            clip = open_clip(video.record.files, video.record.boxes)
            entries = extract(clip, decoded)
            self._refuse_replaced(video)
            for product, entry in zip(decoded, entries, strict=True):
                self._write(video, product, Entry(entry.items, join_notes(entry.note, clip.note)))
        for derived in (p for p in products if isinstance(p, Derived)):
            if (summary := self.summary(video, derived.crops)) is None:
                self.build(video, [derived.crops, derived])
                continue
            crops = [self.read(video, derived.crops, position) for position in range(summary[0])]
            self._write(video, derived, derived.derive(Entry(crops)))

    def _refuse_replaced(self, video: Video) -> None:
        """New pictures under the old hash would be served for the old file ever after."""
        files = video.record.files
        touched = any(max(f.stat().st_ctime, f.lstat().st_ctime) >= self._opened for f in files)
        if touched and video.digest != video_digest(files, file_digests(files, self.digests)):
            raise UnreadableError(f"{video.record} was replaced during this run")

    def _open(self, video: Video, product: Cached) -> ZipFile:
        return ZipFile(self.path(video, product))

    def _read(self, video: Video, product: Cached, position: int) -> Item:
        with self._open(video, product) as archive:
            return {str(n): _array(archive, f"{position}.{n}") for n in _array(archive, "names")}

    def _write(self, video: Video, product: Cached, entry: Entry) -> None:
        # One member for each item, so that drawing one frame reads one frame.
        arrays: dict[str, Any] = {
            f"{position}.{name}": array
            for position, item in enumerate(entry.items)
            for name, array in item.items()
        }
        names = list(entry.items[0]) if entry.items else []
        with atomic(self.path(video, product), private=True) as temporary:
            np.savez(temporary, count=len(entry.items), note=entry.note, names=names, **arrays)


def _array(archive: ZipFile, name: str) -> np.ndarray:
    # NumPy alone stops where a damaged header tells it to, before the checksum is compared.
    return np.load(io.BytesIO(archive.read(f"{name}.npy")))


@cache
def _folder_name(product: Cached) -> str:
    name = f"{type(product).__name__}-{digest_of(product, product.version)[:12]}"
    return f"{_folder_name(product.crops)}/{name}" if isinstance(product, Derived) else name
