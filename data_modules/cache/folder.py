"""Where the cache is, which files there are its own, and which are outdated. No torch."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from platformdirs import user_cache_path

from data_modules.storage.fingerprints import code_hashes, source_file

DIGESTS, MAKER = "digests", "maker.json"
DECODERS = (
    "av",
    "pillow",
    "pillow-heif",
    "opencv-python-headless",
    "opencv-contrib-python-headless",
)

# The user may name any folder, so a file is ours only if its whole path is one that we write.
_OUR_FOLDER = re.compile(rf"{DIGESTS}|(\w+-[0-9a-f]{{12}}/?)+([0-9a-f]{{2}})?")
_OUR_FILE = re.compile(r"(maker|[0-9a-f]{32}|\.[0-9a-f]{12})\.(npz|json)")


def cache_folder() -> Path:
    base = os.environ.get("FAS_CACHE") or user_cache_path("lightning_fas")
    return Path(base).expanduser().absolute() / "media"


def describe_maker(classes: Sequence[str]) -> str:
    """The code and the decoders with which `classes` make entries now, as JSON."""
    code = code_hashes([*classes, "data_modules.media.clips"])
    return json.dumps({"classes": classes, "code": code, "decoders": _decoders()})


@cache
def _decoders() -> list[str]:
    """Their wheels hold FFmpeg and the codecs, and are slow to import."""
    return sorted(
        {f"{name} {each.version}" for name in DECODERS for each in distributions(name=name)}
    )


def cached_files(folder: Path) -> Iterator[Path]:
    """The entries and remembered hashes, and what a killed run left half written."""
    for inner in _our_folders(folder, folder):
        yield from (file for file in inner.glob("*") if _OUR_FILE.fullmatch(file.name))


def outdated(folder: Path, files: Sequence[Path]) -> list[Path]:
    """Those of the cached `files` that other code or another decoder made."""
    products = {file: file.parts[len(folder.parts)] for file in files}
    old = {name for name in set(products.values()) - {DIGESTS} if _is_outdated(folder / name)}
    return [file for file in files if products[file] in old]


def _is_outdated(product: Path) -> bool:
    try:
        stored = (product / MAKER).read_text()
        maker = json.loads(stored)
    except (FileNotFoundError, ValueError):
        return True
    # A user's own class may be in a project that cannot be seen from here.
    packages = {name.partition(".")[0] for name in maker["code"]}
    return all(map(source_file, packages)) and stored != describe_maker(maker["classes"])


def delete(folder: Path, files: Iterable[Path]) -> None:
    """Delete cached `files`, and the folders that this empties."""
    for file in files:
        file.unlink(missing_ok=True)
    for inner in list(_our_folders(folder, folder)):
        with suppress(OSError):  # It still holds something.
            inner.rmdir()


def _our_folders(folder: Path, top: Path) -> Iterator[Path]:
    """The deepest first. No link is followed."""
    for inner in folder.iterdir() if folder.is_dir() else ():
        ours = _OUR_FOLDER.fullmatch(inner.relative_to(top).as_posix())
        if ours and inner.is_dir() and not inner.is_symlink():
            yield from _our_folders(inner, top)
            yield inner
