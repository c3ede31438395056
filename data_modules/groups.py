"""Groups: records that are too alike to sit on both sides of a split."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

from natsort import natsorted

from data_modules.files import is_image
from data_modules.records import LABELS, Record
from data_modules.spelling import composed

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


def lot(name: str, seed: int) -> float:
    """A number in [0, 1) that a group keeps, whatever other groups come and go."""
    digest = hashlib.sha256(f"{seed}:{composed(name)}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48
