"""Names that are one name to a person: macOS stores accents apart, and Windows ignores case."""

import os
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from data_modules.errors import InputError


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    return composed(text.casefold())


def usual_spellings(texts: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """For each text, the commonest of those with the same `key`."""
    counts = Counter(texts)
    usual = {key(text): text for text in sorted(counts, key=lambda text: (counts[text], text))}
    return {text: usual[key(text)] for text in counts}


def require_text(paths: Iterable[str]) -> None:
    """A name that is not text could be written to no score file."""
    for path in paths:
        try:
            path.encode()
        except UnicodeEncodeError:
            raise InputError(
                f"The name {path!a} is not UTF-8, as when an archive from Windows is unpacked "
                "here. Rename such files; convmv does it in bulk."
            ) from None


class Finder:
    """Finds a listed file under `root`, though its letter case or accents are stored otherwise."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listing = cache(self._list)

    def find(self, path: str) -> str | None:
        """The path as the disk spells it; None if no file or several could be meant."""
        if os.path.lexists(self.root / path):
            return path
        parent, name = posixpath.split(path)
        if not name or (folder := self.find(parent)) is None:
            return None
        matches = self._listing(folder).get(folded(name), [])
        return posixpath.join(folder, matches[0]) if len(matches) == 1 else None

    def _list(self, folder: str) -> dict[str, list[str]]:
        names = defaultdict(list)
        for entry in (self.root / folder).glob("*"):
            names[folded(entry.name)].append(entry.name)
        return names
