"""The lossless cache of crops, segments and what is derived from them."""

import io
import logging
import time
import zlib
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from data_modules.cache.folder import DIGESTS, MAKER, cache_folder, describe_maker
from data_modules.catalog.records import Record
from data_modules.errors import InputError, UnreadableError
from data_modules.media.clips import open_clip
from data_modules.media.products import Derived, Entry, Item, Product, extract, join_notes
from data_modules.storage.digests import digest_of, file_digests, video_digest
from data_modules.storage.files import atomic, make_private_folder

log = logging.getLogger(__name__)

Cached = Product | Derived
Summary = tuple[int, str]
"""An entry's number of items, and its note."""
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
    def key(self) -> str:
        """Equal for videos that give the same crops: it covers any face boxes too."""
        boxes = self.record.boxes
        return digest_of(self.digest, boxes) if any(boxes) else self.digest

    @property
    def reason(self) -> str:
        return ": ".join(filter(None, (self.problem, self.note)))


class Cache:
    """One NumPy archive for each video and product, keyed by content, settings and code.

    Writes are atomic, so runs can share it. Any file may be deleted at any moment.
    """

    def __init__(self) -> None:
        self.folder = cache_folder()
        self.digests = self.folder / DIGESTS
        self._opened = time.time()
        self._places: dict[Hashable, tuple[Path, str]] = {}

    def create(self) -> None:
        try:
            make_private_folder(self.digests)
        except OSError as error:
            raise InputError(
                f"Cannot make the cache in {self.folder}: {error.strerror}. Set $FAS_CACHE to a "
                "folder that you can write to."
            ) from error

    def path(self, video: Video, product: Hashable) -> Path:
        return self._place(product)[0] / video.key[:2] / f"{video.key}.npz"

    def summary(self, video: Video, product: Cached) -> Summary | None:
        """None if the entry is missing or damaged."""
        try:
            with ZipFile(self.path(video, product)) as archive:
                return int(_array(archive, "count")), str(_array(archive, "note"))
        except DAMAGE:
            return None

    def find(self, video: Video, product: Hashable, position: int) -> Item | None:
        """One item; None if its entry is missing or fails its checksum."""
        try:
            with ZipFile(self.path(video, product)) as archive:
                names = map(str, _array(archive, "names"))
                return {name: _array(archive, f"{position}.{name}") for name in names}
        except DAMAGE:
            return None

    def read(self, video: Video, product: Cached, position: int) -> Item:
        """One item. An entry that is missing or damaged is made again."""
        if (item := self.find(video, product, position)) is not None:
            return item
        log.warning(
            f"Rebuilding the damaged or missing cache entry of {video.record}. If this recurs, set "
            "$FAS_CACHE to a folder that nothing else cleans."
        )
        items = self.build(video, [product])[product].items
        if position >= len(items):
            raise InputError(f"{video.record} now decodes differently. Run the command again.")
        return items[position]

    def build(self, video: Video, products: Sequence[Cached]) -> dict[Cached, Entry]:
        """Make, store and return `products`, in one decoding pass."""
        entries: dict[Cached, Entry] = {}
        if decoded := [p for p in products if not isinstance(p, Derived)]:
            clip = open_clip(video.record.files, video.record.boxes)
            for product, entry in zip(decoded, extract(clip, decoded), strict=True):
                entries[product] = Entry(entry.items, join_notes(entry.note, clip.note))
            self._refuse_replaced(video)
        for derived in (p for p in products if isinstance(p, Derived)):
            crops = entries.get(derived.crops) or self._whole(video, derived.crops)
            entries[derived] = derived.derive(crops)
        for made, entry in entries.items():
            self.write(video, made, entry)
        return entries

    def write(self, video: Video, product: Hashable, entry: Entry) -> None:
        # One member for each item, so that drawing one frame reads one frame.
        arrays: dict[str, Any] = {
            f"{position}.{name}": array
            for position, item in enumerate(entry.items)
            for name, array in item.items()
        }
        names = list(entry.items[0]) if entry.items else []
        folder, maker = self._place(product)
        with suppress(FileNotFoundError):  # The cache was cleared just now; `read` will rebuild.
            if not (folder / MAKER).exists():
                with atomic(folder / MAKER, private=True) as temporary:
                    temporary.write_text(maker)
            with atomic(self.path(video, product), private=True) as temporary:
                np.savez(temporary, count=len(entry.items), note=entry.note, names=names, **arrays)

    def _whole(self, video: Video, product: Product) -> Entry:
        if (summary := self.summary(video, product)) is None:
            return self.build(video, [product])[product]
        return Entry([self.read(video, product, position) for position in range(summary[0])])

    def _place(self, product: Hashable) -> tuple[Path, str]:
        """The folder of a product's entries, and the description of the code that makes them."""
        if product not in self._places:
            classes: set[str] = set()
            settings = _settings(product, classes)
            maker = describe_maker(sorted(classes))
            name = f"{type(product).__name__}-{digest_of(settings, maker)[:12]}"
            self._places[product] = self.folder / name, maker
        return self._places[product]

    def _refuse_replaced(self, video: Video) -> None:
        """New pictures under the old hash would be served for the old file ever after."""
        files = video.record.files
        touched = any(max(f.stat().st_ctime, f.lstat().st_ctime) >= self._opened for f in files)
        if touched and video.digest != video_digest(files, file_digests(files, self.digests)):
            raise UnreadableError(f"{video.record} was replaced during this run")


def _array(archive: ZipFile, name: str) -> np.ndarray:
    # NumPy alone stops where a damaged header tells it to, before the checksum is compared.
    return np.load(io.BytesIO(archive.read(f"{name}.npy")))


def _settings(value: Any, classes: set[str]) -> Any:
    """A product as plain values. The classes in it, whose code counts too, join `classes`."""
    spec = getattr(value, "spec", None)
    if spec is None and not is_dataclass(value):
        return value
    classes.add(spec["class_path"] if spec else type(value).__module__)
    return spec or {f.name: _settings(getattr(value, f.name), classes) for f in fields(value)}
