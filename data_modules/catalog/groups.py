"""Groups: records that are too alike to sit on both sides of a split, or in two folds."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from natsort import natsorted

from data_modules.catalog.records import LABELS, Record
from data_modules.errors import InputError
from data_modules.storage.files import is_image
from data_modules.storage.spelling import composed

MIN_SUBJECTS = 6
STILL_BLOCKS = 10

Group = list[Record]


def has_subjects(records: Sequence[Record]) -> bool:
    """Whether every record names its subject, and there are enough of them to split by."""
    subjects = {record.subject for record in records}
    return "" not in subjects and len(subjects) >= MIN_SUBJECTS


def group_records(records: Sequence[Record]) -> dict[str, Group]:
    """Group one dataset's records by subject.

    Without subjects a video is its own group. Stills go in contiguous blocks per class, since
    neighbours by name are often frames of one recording.
    """
    groups = defaultdict(list)
    if has_subjects(records):
        for record in records:
            groups[record.subject].append(record)
        return dict(groups)
    stills = defaultdict(list)
    for record in records:
        if is_image(record.path) and not record.frames:
            stills[record.label].append(record)
        else:
            groups[record.path].append(record)
    for label in LABELS:
        for rank, record in enumerate(natsorted(stills[label], key=lambda still: still.path)):
            groups[f"{label} block {rank * STILL_BLOCKS // len(stills[label])}"].append(record)
    return dict(groups)


def labels_of(records: Sequence[Record]) -> set[str]:
    return {record.label for record in records}


def hash_fraction(name: str, seed: int) -> float:
    """A number in [0, 1) that a group keeps, whatever other groups come and go."""
    digest = hashlib.sha256(f"{seed}:{composed(name)}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def make_folds(groups: Sequence[Group], count: int, seed: int = 0) -> list[list[Record]]:
    """Deal groups into folds that each hold both classes, and like shares of each source's."""
    for label in LABELS:
        holders = sum(label in labels_of(group) for group in groups)
        if holders < count:
            remedy = f"set --model.folds {holders}, or " if holders > 1 else ""
            raise InputError(
                f"{count} folds need {label} videos in {count} training groups (subjects, or "
                f"videos), and the sources have {holders}. To go on, {remedy}add data."
            )
    folds: list[list[Record]] = [[] for _ in range(count)]
    tallies: list[Counter[tuple[str, str]]] = [Counter() for _ in range(count)]
    # Groups of both classes go first, so that the others can make up what a fold lacks.
    order = sorted(
        groups, key=lambda g: (-len(labels_of(g)), -len(g), hash_fraction(g[0].path, seed))
    )
    for group in order:
        kinds = Counter((record.dataset, record.label) for record in group)
        costs = [
            (
                -len(labels_of(group) - {label for _, label in tally}),
                sum(tally[kind] * size for kind, size in kinds.items()),
                tally.total(),
            )
            for tally in tallies
        ]
        best = costs.index(min(costs))
        folds[best] += group
        tallies[best] += kinds
    return folds
