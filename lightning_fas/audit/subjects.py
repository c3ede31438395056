"""Subjects who are on both sides of a split, or in two datasets. Only their names are compared."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from natsort import natsorted

from data_modules.catalog.records import SPLITS, Dataset

_SERIAL_NUMBER = re.compile(r"\D*\d{1,4}")


@dataclass(frozen=True)
class SharedSubjects:
    between: str
    """`splits` or `datasets`."""
    places: tuple[str, str]
    subjects: list[str]
    certain: bool = True
    """False for serial numbers in unrelated datasets: everyone counts from one."""


def shared_subjects(datasets: Sequence[Dataset]) -> list[SharedSubjects]:
    found = [shared for dataset in datasets for shared in _between_splits(dataset)]
    found += [shared for pair in combinations(datasets, 2) for shared in _between_datasets(*pair)]
    return [shared for shared in found if shared.subjects]


def _between_splits(dataset: Dataset) -> Iterator[SharedSubjects]:
    subjects = defaultdict(set)
    for record in dataset.records:
        subjects[record.split].add(record.subject)
    for first, second in combinations(SPLITS, 2):
        places = f"{dataset.name} {first}", f"{dataset.name} {second}"
        yield SharedSubjects("splits", places, _common(subjects[first], subjects[second]))


def _between_datasets(first: Dataset, second: Dataset) -> Iterator[SharedSubjects]:
    if first.origin != second.origin:  # Each benchmark numbers its own people.
        return
    common = _common(*({record.subject for record in d.records} for d in (first, second)))
    related = bool(first.origin) or first.root.resolve() == second.root.resolve()
    certain = related or not all(map(_SERIAL_NUMBER.fullmatch, common))
    yield SharedSubjects("datasets", (first.name, second.name), common, certain)


def _common(first: set[str], second: set[str]) -> list[str]:
    return natsorted(first & second - {""})
