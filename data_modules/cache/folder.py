"""Where the cache is, who may read it, and which files there are its own. No torch."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

DIGESTS = "digests"

# The user may name any folder, so a file is ours only if its whole path is one that we write.
_OUR_FOLDER = re.compile(rf"{DIGESTS}|(\w+-[0-9a-f]{{12}}/?)+([0-9a-f]{{2}})?")
_OUR_FILE = re.compile(r"([0-9a-f]{32}|\.[0-9a-f]{12})\.(npz|json)")


def cache_folder() -> Path:
    base = os.environ.get("FAS_CACHE") or user_cache_path("lightning_fas")
    return Path(base).expanduser().absolute() / "media"


def cached_files(folder: Path) -> Iterator[Path]:
    """The entries and remembered hashes, and what a killed run left half written."""
    for inner in _our_folders(folder, folder):
        yield from (file for file in inner.iterdir() if _OUR_FILE.fullmatch(file.name))


def clear(folder: Path) -> None:
    """Delete the cached files, and the folders that this empties."""
    for file in list(cached_files(folder)):
        file.unlink(missing_ok=True)
    for inner in list(_our_folders(folder, folder)):
        with suppress(OSError):  # It holds something of the user's.
            inner.rmdir()


def _our_folders(folder: Path, top: Path) -> Iterator[Path]:
    """The deepest first. No link is followed."""
    for inner in folder.iterdir() if folder.is_dir() else ():
        ours = _OUR_FOLDER.fullmatch(inner.relative_to(top).as_posix())
        if ours and inner.is_dir() and not inner.is_symlink():
            yield from _our_folders(inner, top)
            yield inner
