"""What a published dataset's reader is made of: a pattern of paths, and what they say."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data_modules.catalog.annotations import Annotations
from data_modules.catalog.records import Box, Record
from data_modules.errors import InputError

Match = re.Match[str]
"""`match.string` is a file's relative path, and `match["tail"]` the part that was recognised."""
Reader = Callable[[str, Path, Sequence[Match]], list[Record]]
"""(dataset name, folder, matches) -> records."""
Facts = tuple[str, str, str, str, dict[str, str]]
"""A file's label, subject, attack type, split and further columns."""


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A published dataset, recognised by the last components of its files' paths.

    Wrapper folders vary and may be called anything, so no label comes from above the match.
    """

    name: str
    title: str
    pattern: str
    """Matches the end of a media file's path, in any letter case."""
    read: Reader
    tree: str
    source: str
    """Where to apply for it."""
    published: int | None = None
    letter: str = ""
    protocols: Mapping[str, Callable[[Record], bool]] = field(default_factory=dict)
    """Named subsets, chosen as `name@protocol`."""
    annotations: Annotations | None = None
    confirm: Callable[[Path, Sequence[str]], bool] | None = None
    """(home, tails) -> whether they are this dataset, where a user's files could match too."""
    origin: str = ""
    """The benchmark whose people it shows, if it was made from another."""

    def claim(self, files: Iterable[str], root: Path) -> dict[str, list[str]]:
        """The tails of this dataset's files, by their home: the part of the path before them."""
        homes = defaultdict(list)
        for match in self._match(files):
            homes[home_of(match)].append(match["tail"])
        return {
            home: tails
            for home, tails in homes.items()
            if self.confirm is None or self.confirm((root / home).absolute(), tails)
        }

    def parse(self, files: Iterable[str], root: Path) -> list[Match]:
        """Match the dataset's files. Two copies of one file are refused, but a link is not."""
        found: dict[str, Match] = {}
        for match in self._match(files):
            first = found.setdefault(match["tail"].lower(), match)
            if first is not match and not (root / first.string).samefile(root / match.string):
                raise InputError(
                    f"{root} holds two copies of {self.title}: {first.string} and "
                    f"{match.string}. Name the folder of one copy."
                )
        return list(found.values())

    def missing(self, root: Path | None) -> InputError:
        where = f"was not found under {root}" if root else "is named, but --data.root is not set"
        return InputError(
            f"{self.title} {where}.\n"
            f"  Expected, in a folder of any name: {self.tree}\n"
            f"  Apply for it at: {self.source}\n"
            "  Set --data.root (for make, DATA=) to the folder that holds your datasets."
        )

    def _match(self, files: Iterable[str]) -> Iterator[Match]:
        # Trying the pattern after each slash is several times faster than searching for it.
        regex = re.compile(rf"(?:.*/)?(?P<tail>{self.pattern})", re.IGNORECASE | re.DOTALL)
        return filter(None, map(regex.fullmatch, files))


def read_each(describe: Callable[[dict[str, str]], Facts], boxes: tuple[Box, ...] = ()) -> Reader:
    """A reader for files whose names say everything. `describe` takes `fields_of` a match."""

    def record(name: str, root: Path, match: Match) -> Record:
        label, subject, kind, split, extra = describe(fields_of(match))
        return Record(name, root, match.string, label, subject, kind, split, (), boxes, extra)

    return lambda name, root, matches: [record(name, root, match) for match in matches]


def home_of(match: Match) -> str:
    return match.string[: match.start("tail")]


def fields_of(match: Match) -> dict[str, str]:
    """The named groups in lower case, with the subject free of leading zeros."""
    fields = {name: value.lower() for name, value in match.groupdict("").items()}
    return fields | {"subject": fields["subject"] and str(int(fields["subject"]))}
