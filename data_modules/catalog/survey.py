"""What a folder holds, from one listing and one pass of each benchmark's pattern."""

import logging
import posixpath
import re
from bisect import bisect_left
from dataclasses import dataclass
from pathlib import Path

from data_modules.catalog import folders
from data_modules.catalog.layouts import BENCHMARKS
from data_modules.catalog.layouts.benchmark import Benchmark
from data_modules.catalog.records import Dataset
from data_modules.errors import InputError
from data_modules.storage.files import is_image, is_media, list_files

log = logging.getLogger(__name__)

SPREADSHEETS = r".*\.(csv|tsv|xlsx?|ods|parquet)"
_LISTS = rf"{SPREADSHEETS}|(?!(.*/)?(readme|licen[cs]e|simulated)).*\.(txt|lst|jsonl?|xml|ya?ml)"


@dataclass(frozen=True)
class Survey:
    """A folder's files, and which of them belong to which benchmark."""

    folder: Path
    files: list[str]
    """Sorted, and relative to `folder`."""
    claims: dict[Benchmark, dict[str, list[str]]]
    """For each benchmark that is present, the tails of its files by their home."""

    @classmethod
    def of(cls, folder: Path) -> "Survey":
        files = list_files(folder)
        media = list(filter(is_media, files))
        claims = {layout: layout.claim(media, folder) for layout in BENCHMARKS}
        return cls(folder, files, {layout: homes for layout, homes in claims.items() if homes})

    def claimed(self, layout: Benchmark) -> list[str]:
        return sorted(home + tail for home, tails in self.claims[layout].items() for tail in tails)

    def around(self, layout: Benchmark) -> "Survey":
        """The highest folder below this one that holds the benchmark and no other, or this one."""
        others = [home for b, homes in self.claims.items() if b is not layout for home in homes]
        prefix = ""
        for part in Path(posixpath.commonpath(list(self.claims[layout]))).parts:
            prefix += f"{part}/"
            if not any(home.startswith(prefix) for home in others):
                return self._inside(prefix, layout)
        return self

    def benchmark(self) -> Benchmark | None:
        """The benchmark that this folder is, if any."""
        found = [layout for layout in self.claims if not self._is_outnumbered(layout)]
        if len(found) > 1:
            raise InputError(
                f"{self.folder} holds {found[0].title} and other datasets. Name one dataset's "
                f"folder, or set --data.root {self.folder} and name it, as in '{found[0].name}'."
            )
        return found[0] if found else None

    def warn_of_unused(self, dataset: Dataset, table: Path | None) -> None:
        """Name whatever could change the labels or splits of a user's dataset, and is not read."""
        name, folder, root = dataset.name, self.folder.absolute(), dataset.root.absolute()
        self.warn_of_tables(name, _LISTS, table)
        used = {posixpath.join(root, f) for r in dataset.records for f in r.frames or (r.path,)}
        if left := [f for f in self.files if is_media(f) and f"{folder}/{f}" not in used]:
            where = f"not in {table.name}" if table else "in no live or attack folder"
            log.warning(f"{name}: left out {len(left)} files that are {where}, such as {left[0]}.")
        if unread := folders.unread(dataset.records):
            log.warning(
                f"{name}: nothing is taken from {len(unread)} folder names, such as "
                f"{', '.join(unread[:5])}. Give subjects, splits and types in a manifest.csv."
            )

    def warn_of_tables(self, name: str, pattern: str, used: Path | None = None) -> None:
        tables = filter(re.compile(pattern, re.IGNORECASE).fullmatch, self.files)
        unused = sorted((file for file in tables if self.folder / file != used), key=len)
        for file in unused[:5]:  # The others are mostly one for each picture.
            log.warning(f"{name}: {file} is not read. Labels and splits go in a manifest.csv.")

    def _is_outnumbered(self, layout: Benchmark) -> bool:
        """A few familiar names among a user's own labelled files do not make a benchmark."""
        own = self.claimed(layout)
        claimed = {file for other in self.claims for file in self.claimed(other)}
        # Frames that were extracted beside a benchmark's videos do not count against it.
        stills = is_image(own[0])
        strangers = (f for f in self.files if f not in claimed and is_image(f) == stills)
        return sum(map(folders.is_labelled, strangers)) > len(own)

    def _inside(self, prefix: str, layout: Benchmark) -> "Survey":
        # Paths under "a/" sort before "a0", since "0" is the character after the slash.
        first, last = (bisect_left(self.files, bound) for bound in (prefix, f"{prefix[:-1]}0"))
        files = [file.removeprefix(prefix) for file in self.files[first:last]]
        homes = {home.removeprefix(prefix): tails for home, tails in self.claims[layout].items()}
        return Survey(self.folder / prefix, files, {layout: homes})
