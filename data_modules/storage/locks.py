"""Locks between processes. The system releases one when its holder dies."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from data_modules.errors import InputError
from data_modules.storage.files import TEMPORARY, make_private_folder

log = logging.getLogger(__name__)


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
