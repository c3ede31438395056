"""The facts that an audit establishes.

They include subjects who are on both sides of a split, compared by name alone, and how well a
crude measure that says nothing about liveness separates the classes.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from natsort import natsorted

from data_modules.cache.store import Cache, Video
from data_modules.catalog.records import LABELS, SPLITS, Dataset
from data_modules.errors import InputError
from lightning_fas.audit.duplicates import Copies, find_copies
from lightning_fas.audit.profiles import Profile, profile
from lightning_fas.evaluation.metrics import Scores

STRONG_AUC = 0.8
MIN_DEVIATIONS = 2.6
"""Standard deviations from chance, so that luck flags a measure once in a hundred times."""
UNSPLIT = "unsplit"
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


class Measure(NamedTuple):
    unit: str
    more: str
    less: str


MEASURES = {
    "brightness": Measure("of 255", "are brighter", "are darker"),
    "face_brightness": Measure("of 255", "have brighter faces", "have darker faces"),
    "face_size": Measure("pixels", "have larger faces", "have smaller faces"),
    "resolution": Measure("megapixels", "have more pixels", "have fewer pixels"),
    "duration": Measure("frames", "are longer", "are shorter"),
    "file_size": Measure("kB", "are larger files", "are smaller files"),
}


@dataclass(frozen=True)
class Separation:
    auc: float
    """Whichever way round is better, so from 0.5 to 1."""
    attacks_higher: bool
    live_median: float
    attack_median: float
    strong: bool


def separations(profiles: Sequence[Profile]) -> dict[str, Separation]:
    """By measure, for those that both classes have."""
    is_live = np.array([profile.record.is_live for profile in profiles], bool)
    scores = {
        name: Scores(np.array([profile.measures[name] for profile in profiles], float), is_live)
        for name in MEASURES
    }
    return {name: _separation(s.scored_only) for name, s in scores.items() if s.has_both_classes}


def _separation(scores: Scores) -> Separation:
    auc = max(scores.auc, 1 - scores.auc)
    live, attacks = len(scores.live), len(scores.attacks)
    deviation = math.sqrt((live + attacks + 1) / (12 * live * attacks))  # Mann and Whitney's.
    strong = auc >= max(STRONG_AUC, 0.5 + MIN_DEVIATIONS * deviation)
    medians = float(np.median(scores.live)), float(np.median(scores.attacks))
    return Separation(auc, scores.auc < 0.5, *medians, strong)


@dataclass(frozen=True)
class Census:
    """One dataset on its own."""

    name: str
    simulated: bool
    subjects: int
    counts: dict[str, dict[str, int]]
    """Videos by split and class."""
    no_face: dict[str, list[str]]
    """Paths by class."""
    unreadable: dict[str, dict[str, str]]
    """Reasons by class and path."""
    shortcuts: dict[str, Separation]

    def total(self, label: str) -> int:
        return sum(counts[label] for counts in self.counts.values())


@dataclass(frozen=True)
class Audit:
    datasets: list[Census]
    shared_subjects: list[SharedSubjects]
    copies: list[Copies]


def audit(datasets: Sequence[Dataset], cache: Cache) -> Audit:
    """Decode what the cache lacks, and compare the datasets' classes, splits and each other."""
    if repeated := [n for n, count in Counter(d.name for d in datasets).items() if count > 1]:
        raise InputError(f"{repeated[0]} is named twice. Audit one of its protocols at a time.")
    censuses, everything = [], []
    for dataset in datasets:
        profiles, failed = profile(dataset.records, cache)
        censuses.append(_census(dataset, profiles, failed))
        everything += profiles
    return Audit(censuses, shared_subjects(datasets), find_copies(everything))


def _census(dataset: Dataset, profiles: Sequence[Profile], failed: Sequence[Video]) -> Census:
    tally = Counter((record.split or UNSPLIT, record.label) for record in dataset.records)
    counts = {split: {c: tally[split, c] for c in LABELS} for split in (*SPLITS, UNSPLIT)}
    faceless = [profile.record for profile in profiles if not profile.has_face]
    return Census(
        name=dataset.name,
        simulated=dataset.simulated,
        subjects=len({record.subject for record in dataset.records} - {""}),
        counts={split: classes for split, classes in counts.items() if any(classes.values())},
        no_face={c: [record.path for record in faceless if record.label == c] for c in LABELS},
        unreadable={
            c: {v.record.path: v.note for v in failed if v.record.label == c} for c in LABELS
        },
        shortcuts=separations(profiles),
    )
