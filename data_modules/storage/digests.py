"""Content hashes of media files, remembered so that each file is read once."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from data_modules.progress import progress_bar
from data_modules.storage.files import cache_lock, remove_leftovers, write_text


def digest_of(*values: object) -> str:
    """A hash of plain values, or of objects by their `repr`."""
    text = json.dumps(values, sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_digests(files: Iterable[Path], memory: Path) -> dict[Path, str | OSError]:
    """Each file's hash, or why it cannot be read.

    A hash is reused while the file's size, inode and times are unchanged. The change time moves
    with every write, even when a copy restores the modification time.
    """
    stamps: dict[Path, dict[Path, str]] = defaultdict(dict)
    for file in files:
        stamps[file.parent][file] = _stamp(file)
    digests: dict[Path, str | OSError] = {}
    new: dict[Path, dict[Path, str]] = {}
    for folder, members in stamps.items():
        known = _recall(notes := memory / f"{digest_of(str(folder.resolve()))}.json")
        digests |= {file: known[stamp] for file, stamp in members.items() if stamp in known}
        if unknown := {file: stamp for file, stamp in members.items() if file not in digests}:
            new.setdefault(notes, {}).update(unknown)
    return digests | _hash_all(new, memory) if new else digests


def video_digest(files: Iterable[Path], digests: Mapping[Path, str | OSError]) -> str | OSError:
    """The hash of a video that is one file or several, or why one cannot be read."""
    parts = [digests[file] for file in files]
    error = next((part for part in parts if isinstance(part, OSError)), None)
    return error or (parts[0] if len(parts) == 1 else digest_of(parts))


def _hash_all(new: Mapping[Path, Mapping[Path, str]], memory: Path) -> dict[Path, str | OSError]:
    """Jobs that start together take turns, and the later ones find the first one's notes."""
    digests: dict[Path, str | OSError] = {}
    with (
        cache_lock(memory.parent, "hashing", notice="Waiting for another job to hash its files."),
        ThreadPoolExecutor(8) as pool,
        progress_bar("Hashing", sum(map(len, new.values())), "file") as bar,
    ):
        remove_leftovers(memory)
        for notes, stamps in new.items():
            known = _recall(notes)
            hashes: Any = pool.map(_hash, stamps, map(known.get, stamps.values()))
            with closing(hashes):  # Ctrl-C does not wait for the rest.
                for (file, stamp), hashed in zip(stamps.items(), hashes, strict=True):
                    digests[file] = hashed
                    if isinstance(hashed, str) and stamp:
                        known[stamp] = hashed
                    bar.update()
            with suppress(FileNotFoundError):  # The cache was cleared just now.
                write_text(notes, json.dumps(known))
    return digests


def _recall(notes: Path) -> dict[str, str]:
    try:
        return dict(json.loads(notes.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _stamp(file: Path) -> str:
    try:
        stat = file.stat()
    except OSError:
        return ""
    return f"{file.name}:{stat.st_size}:{stat.st_ino}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def _hash(file: Path, known: str | None) -> str | OSError:
    if known:
        return known
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
    except OSError as error:
        return error
