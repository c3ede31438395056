"""From a dataset's name or path, as the user gives it, to its layout and its records."""

import logging
import posixpath
import re
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from data_modules.catalog import folders, manifests, unseen_attacks
from data_modules.catalog.layouts import BENCHMARKS
from data_modules.catalog.layouts.benchmark import Benchmark
from data_modules.catalog.records import Dataset
from data_modules.errors import InputError
from data_modules.storage.files import is_image, is_media, list_files
from data_modules.storage.spelling import require_text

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
    """For each benchmark that is present, its files as `Benchmark.claim` gives them."""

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
            log.warning(
                f"{name}: left out {len(left)} files that are {where}, such as {left[0]}. To use "
                f"them, {'list them there' if table else 'move them into one'}."
            )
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


SIMULATED_MARKER = "SIMULATED.txt"
NAMES = {name.lower(): b for b in BENCHMARKS for name in (b.name, b.title, b.letter) if name}

Surveys = dict[Path, Survey]
Found = tuple[Path, Benchmark | None]
"""A benchmark's folder and layout, or a user's manifest or folder and no layout."""


class Catalog:
    """Opens datasets, listing each folder once and giving each dataset a name of its own.

    A dataset is a benchmark's name or letter, which is looked for anywhere under `root`, or a
    folder or manifest, relative to `root` or to the working folder. `NAME@PROTOCOL` keeps the
    videos of one of a benchmark's protocols, and `NAME@unseen_TYPE` holds one attack type of any
    dataset out of training. With `annotations`, a benchmark's records carry the face boxes that it
    ships.
    """

    def __init__(self, root: str | Path | None = None, annotations: bool = False) -> None:
        self.root = None if root is None else Path(root).expanduser().absolute()
        self.annotations = annotations
        self.surveys: Surveys = {}
        self._found: dict[str, Found] = {}
        self._datasets: dict[tuple[Path, Benchmark | None, str], Dataset] = {}

    def open(self, spec: str) -> Dataset:
        """The same folder gives the same object, whatever it is called."""
        name, protocol = self._split(spec)
        place, layout = self._find(name)
        key = (place.resolve(), layout, protocol)
        if key not in self._datasets:
            self._datasets[key] = self._select(name, protocol) if protocol else self._read(name)
        return self._datasets[key]

    def absolute(self, spec: str) -> str:
        """A form of `spec` that means the same in any working folder."""
        name, protocol = self._split(spec)
        if self._named(name) is None:
            name = str(self._place(name).absolute())
        return f"{name}@{protocol}" if protocol else name

    def _split(self, spec: str) -> tuple[str, str]:
        # An attack type is a user's text, and may hold an @ itself.
        match = re.fullmatch(rf"(.*)@({unseen_attacks.PREFIX}.*)", spec, re.DOTALL)
        name, protocol = match.groups() if match else spec.rpartition("@")[::2]
        return (name, protocol) if name and not self._locate(spec) else (spec, "")

    def _survey(self, folder: Path) -> Survey:
        if folder not in self.surveys:
            self.surveys[folder] = Survey.of(folder)
        return self.surveys[folder]

    def _locate(self, name: str) -> Path | None:
        path = Path(name).expanduser()
        places = [path] if self.root is None else [self.root / path, path]
        return next((place for place in places if place.exists()), None)

    def _named(self, name: str) -> tuple[Survey, Benchmark] | None:
        """The root's survey and the benchmark of this name, if the root holds it."""
        layout = NAMES.get(name.lower())
        if not (layout and self.root and self.root.is_dir()):
            return None
        survey = self._survey(self.root)
        return (survey, layout) if layout in survey.claims else None

    def _find(self, name: str) -> Found:
        if name not in self._found:
            self._found[name] = self._search(name)
        return self._found[name]

    def _search(self, name: str) -> Found:
        if named := self._named(name):
            survey = named[0].around(named[1])
            self.surveys.setdefault(survey.folder, survey)
            return survey.folder, named[1]
        place = self._place(name)
        if place.is_file():
            return place, None
        survey = self._survey(place)
        listed = manifests.find(place, survey.files)
        return (listed, None) if listed else (place, survey.benchmark())

    def _place(self, name: str) -> Path:
        if place := self._locate(name):
            return place
        if layout := NAMES.get(name.lower()):
            raise layout.missing(self.root)
        under = f", here or under {self.root}" if self.root else ""
        raise InputError(
            f"There is no dataset '{name}'{under}. Give a folder, or set --data.root and name "
            f"one of {', '.join(b.name for b in BENCHMARKS)}."
        )

    def _select(self, name: str, protocol: str) -> Dataset:
        if protocol.startswith(unseen_attacks.PREFIX):
            attack_type = protocol.removeprefix(unseen_attacks.PREFIX)
            return replace(unseen_attacks.hold_out(self.open(name), attack_type), protocol=protocol)
        layout = self._find(name)[1]
        protocols = layout.protocols if layout else {}
        if protocol not in protocols:
            known = ", ".join([*protocols, f"{unseen_attacks.PREFIX}TYPE"])
            raise InputError(f"{name} has no protocol '{protocol}'; it has {known}.")
        whole = self.open(name)
        records = list(filter(protocols[protocol], whole.records))
        return replace(whole, records=records, protocol=protocol)

    def _read(self, name: str) -> Dataset:
        place, layout = self._find(name)
        if layout:
            dataset = self._read_benchmark(place, layout)
        elif place.is_file():
            dataset = self._read_manifest(place, self._place(name))
        else:
            dataset = self._read_tree(place)
        require_text([str(dataset.root), *(record.path for record in dataset.records)])
        dataset = replace(dataset, simulated=self._is_simulated(dataset.root))
        if layout and not dataset.complete and not dataset.simulated:
            splits = Counter(record.split for record in dataset.records)
            log.warning(
                f"{dataset.name}: {layout.published} videos were published; this copy gives "
                f"{', '.join(f'{count} {split}'.strip() for split, count in splits.items())}. "
                "To compare with papers, complete it as docs/benchmarks.md describes."
            )
        return dataset

    def _is_simulated(self, root: Path) -> bool:
        inside = self.surveys[root].files if root in self.surveys else ()
        above = (folder / SIMULATED_MARKER for folder in (root, *root.resolve().parents))
        return SIMULATED_MARKER in map(posixpath.basename, inside) or any(map(Path.exists, above))

    def _read_benchmark(self, root: Path, layout: Benchmark) -> Dataset:
        name, survey = self._unique(layout.name, root), self._survey(root)
        matches = layout.parse(survey.claimed(layout), root)
        records = layout.read(name, root, matches)
        if self.annotations and layout.annotations:
            tails = [match["tail"] for match in matches]
            records = layout.annotations.attach(records, tails, survey.files)
        elif self.annotations and not records[0].boxes:
            log.warning(
                f"{name} ships no annotations that can be used, so its faces will be detected. To "
                "treat all datasets alike, leave out --data.annotations."
            )
        survey.warn_of_tables(name, SPREADSHEETS)
        complete = layout.published in (None, len(records))
        origin = layout.origin or layout.name
        return Dataset(name, root, records, benchmark=True, complete=complete, origin=origin)

    def _read_manifest(self, file: Path, named: Path) -> Dataset:
        """The dataset takes its name from the path that the user `named`, not a subfolder."""
        called = named.parent if named.name.lower() == manifests.FILE_NAME else named
        name = self._unique(called.resolve().name, file.parent)
        dataset = Dataset(name, file.parent, manifests.read(name, file))
        if named.is_dir():
            self._survey(named).warn_of_unused(dataset, file)
        return dataset

    def _read_tree(self, place: Path) -> Dataset:
        name, survey = self._unique(place.resolve().name, place), self._survey(place)
        records = folders.read(name, place, survey.files)
        table = next((place / f for f in survey.files if manifests.TABLE_NAME.fullmatch(f)), None)
        listed = manifests.read_beside(name, table, records) if table else []
        dataset = Dataset(name, place, listed or records)
        survey.warn_of_unused(dataset, table if listed else None)
        if dataset.records:
            return dataset
        raise InputError(
            f"{place} is not a dataset. It needs a manifest.csv with the columns path and label, "
            "or images or videos in folders called live and attack (or real and fake), or the "
            f"layout of one of {', '.join(b.name for b in BENCHMARKS)}."
        )

    def _unique(self, name: str, root: Path) -> str:
        taken = {d.name for d in self._datasets.values() if d.root.resolve() != root.resolve()}
        names = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
        return next(name for name in names if name not in taken)
