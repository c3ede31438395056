"""The facts that an audit establishes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from data_modules.cache.store import Cache, Video
from data_modules.catalog.records import LABELS, SPLITS, Dataset
from data_modules.errors import InputError
from lightning_fas.audit.duplicates import Copies, find_copies
from lightning_fas.audit.profiles import Profile, profile
from lightning_fas.audit.shortcuts import Separation, separations
from lightning_fas.audit.subjects import SharedSubjects, shared_subjects

UNSPLIT = "unsplit"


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
