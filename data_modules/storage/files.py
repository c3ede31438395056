"""Listing files, and writing them safely: whole or not at all, and under locks.

A kill leaves the old file or the new one, and the system releases a lock when its holder dies.
"""

import logging
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import charset_normalizer
from filelock import BaseFileLock, FileLock, Timeout

from data_modules.errors import InputError
from data_modules.storage.spelling import require_text

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".png", ".bmp", ".webp", ".gif"),
    *(".tif", ".tiff", ".heic", ".heif", ".avif", ".ppm", ".pgm", ".pnm"),
)
VIDEO_SUFFIXES = (
    *(".avi", ".mov", ".qt", ".mp4", ".m4v", ".mkv", ".webm", ".wmv", ".asf", ".3gp", ".3g2"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".mts", ".m2ts", ".ts", ".flv", ".f4v", ".mxf", ".ogv"),
    *(".dv", ".y4m", ".mjpeg", ".mjpg"),
)
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
TEMPORARY = "." + "[0-9a-f]" * 12 + ".*"
"""The names that `atomic` writes under."""
SYSTEM_FOLDERS = {
    *("__macosx", "lost+found", "$recycle.bin", "system volume information"),
    *("@eadir", "#recycle", "@recycle"),  # A network drive's thumbnails and bins.
}


def is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def is_media(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES + VIDEO_SUFFIXES)


def list_files(root: Path) -> list[str]:
    """Sorted POSIX paths, relative to `root`, of all visible files. Links are followed."""

    def visit(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in ancestors:
            return
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if not _is_system_entry(entry.name)]
        for entry in entries:
            if entry.is_dir():
                yield from visit(entry.path, f"{prefix}{entry.name}/", (*ancestors, real))
            else:
                yield prefix + entry.name

    try:
        return sorted(visit(str(root), "", ()))
    except OSError as error:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from error


def find_media(paths: Iterable[Path]) -> list[Path]:
    """Each named file, and the images and videos in each named folder."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        found = [path / n for n in list_files(path) if is_media(n)] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no images or videos.")
        files += found
    require_text(map(str, files))
    return files


def _is_system_entry(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


def make_private_folder(folder: Path) -> None:
    """Make `folder`, and those above it that are missing, for their owner alone."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


@contextmanager
def atomic(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a temporary name to write to; it replaces `path` only if the block succeeds.

    A `private` file is for its owner alone from its first byte, as faces are biometric data.
    """
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        if private:
            make_private_folder(path.parent)
            temporary.touch(mode=0o600)
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(path)
    except OSError as error:  # A failed write names no file.
        error.filename = error.filename or (str(path) if error.errno else None)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def read_text(path: Path) -> str:
    """A file's text, as editors, Excel and PowerShell save it. Line ends are kept as they are."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is an Excel workbook (.xlsx, .xls) or a zip. Save it as CSV.")
    # The default threshold and ranking suit prose: they refuse or garble short lists of names.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=ENCODINGS, threshold=2, enable_fallback=False
    )
    if not matches:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return str(min(matches, key=lambda match: ENCODINGS.index(match.encoding)))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


class BusyError(InputError):
    """Another process holds a lock."""


@contextmanager
def _held(lock: BaseFileLock, wait: bool, notice: str) -> Iterator[None]:
    """If another process has `lock`, log `notice` and wait, or else raise it."""
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if not wait:
            raise BusyError(notice) from None
        if notice:
            log.info(notice)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def cache_lock(
    cache: Path, name: str, wait: bool = True, notice: str = ""
) -> AbstractContextManager[None]:
    """One of the locks of the cache folder `cache`."""
    make_private_folder(cache / "locks")
    return _held(FileLock(cache / "locks" / name, mode=0o600), wait, notice)


@contextmanager
def owned(folder: Path, wait: bool = True, notice: str = "") -> Iterator[None]:
    """Be the only writer in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with _held(FileLock(folder / ".lock"), wait, notice):
        remove_leftovers(folder)
        yield


def remove_leftovers(folder: Path) -> None:
    """Delete what killed writers left half written. Hold the lock that a live one would."""
    with suppress(FileNotFoundError):  # The folder was deleted just now.
        for file in folder.glob(TEMPORARY):
            file.unlink(missing_ok=True)
