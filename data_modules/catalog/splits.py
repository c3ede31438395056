"""Which records train, which set the threshold, and which are scored.

Splits and folds are made of groups: records that are too alike to sit on both sides.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from natsort import natsorted

from data_modules.catalog.records import DEV, LABELS, TEST, TRAIN, Dataset, Record
from data_modules.catalog.unseen_attacks import is_unseen, unseen_test_set
from data_modules.errors import InputError
from data_modules.storage.files import is_image
from data_modules.storage.spelling import composed

MIN_SUBJECTS = 6
STILL_BLOCKS = 10
HELD_OUT = 0.2
MOST_DEV = 2000
"""A fifth of CelebA-Spoof would outvote all other sources, and take longer than the training."""

Group = list[Record]
TargetSplit = Literal["train+test", "test"]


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
    stills = defaultdict(list)
    by_subject = has_subjects(records)
    for record in records:
        if by_subject:
            groups[record.subject].append(record)
        elif is_image(record.path) and not record.frames:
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
    """A number in [0, 1) that depends only on a group's name and the seed."""
    digest = hashlib.sha256(f"{seed}:{composed(name)}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def make_folds(groups: Sequence[Group], count: int, seed: int = 0) -> list[list[Record]]:
    """Deal groups into folds that each hold both classes and a similar share of each source."""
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


@dataclass
class Splits:
    """The records of one experiment, and in `rule` how they were chosen."""

    groups: list[Group] = field(default_factory=list)
    """The training records, in their groups."""
    dev: list[Record] = field(default_factory=list)
    test: list[Record] = field(default_factory=list)
    rule: dict[str, Any] = field(default_factory=dict)

    @property
    def train(self) -> list[Record]:
        return [record for group in self.groups for record in group]

    def by_name(self) -> dict[str, list[Record]]:
        return {TRAIN: self.train, DEV: self.dev, TEST: self.test}


def make_splits(
    sources: Sequence[Dataset],
    target: Dataset | None,
    *,
    seed: int = 0,
    target_split: TargetSplit = "train+test",
    train_on_test: bool | None = None,
) -> Splits:
    """Split `sources` into train and dev, and take the test records from `target`.

    No test record's label affects train or dev. `train_on_test` defaults to true for benchmarks.
    """
    splits = Splits(rule={"seed": seed, "sources": {}})
    for source in sources:
        records, cut = list(source.records), False
        if source is target:
            splits.test, splits.rule["test"] = _own_test_set(source, seed)
            held_out, cut = set(splits.test), splits.rule["test"] != TEST
            records = [record for record in records if record not in held_out]
        elif not (source.benchmark if train_on_test is None else train_on_test):
            records = [record for record in records if record.split != TEST]
        records = [record for record in records if not is_unseen(source, record)]
        _add_source(splits, source, records, seed, stable=cut)
    is_own = any(target is source for source in sources)
    if target is not None and not is_own:
        splits.test, splits.rule["test"] = _other_test_set(target, target_split)
    if target is not None and target.unseen_attack:
        seen = [r for r in (*splits.train, *splits.dev) if r.dataset == target.name]
        splits.test = unseen_test_set(target, splits.test, seen if is_own else None)
        splits.rule["test"] += f", with {target.unseen_attack} as the only attack"
    if protocols := {d.name: d.protocol for d in (*sources, target) if d and d.protocol}:
        splits.rule["protocols"] = protocols
    rules = splits.rule["sources"].values()
    splits.rule["subject_disjoint"] = all(rule["subject_disjoint"] for rule in rules)
    return splits


def require_both_classes(records: Sequence[Record], split: str) -> None:
    if missing := set(LABELS) - labels_of(records):
        raise InputError(
            f"The {split} set has no usable {' or '.join(sorted(missing))} video. Each class needs "
            "at least two subjects or videos among the sources, one to train on and one for dev."
        )


def _other_test_set(target: Dataset, target_split: TargetSplit) -> tuple[list[Record], str]:
    wanted = (TEST,) if target_split == TEST else (TRAIN, TEST, "")
    records = [record for record in target.records if record.split in wanted]
    if not records:
        raise InputError(f"{target.name} has no {target_split} videos. See --data.target_split.")
    return records, target_split if any(record.split for record in records) else "all"


def _own_test_set(dataset: Dataset, seed: int) -> tuple[list[Record], str]:
    if marked := [record for record in dataset.records if record.split == TEST]:
        return marked, TEST
    if dataset.benchmark:
        raise InputError(
            f"{dataset.name} is its own target, but this copy has no test split. Complete it as "
            "docs/benchmarks.md describes, or set --data.target to another dataset."
        )
    if not has_subjects(dataset.records):
        raise InputError(
            f"{dataset.name} is its own target but has no test split, and cutting one takes a "
            f"subject on every row and at least {MIN_SUBJECTS} subjects; anything less would test "
            "on the people that it trains on. Add a subject or split column to its manifest, or "
            "set --data.target to another dataset."
        )
    fractions = {record.subject: hash_fraction(record.subject, seed) for record in dataset.records}
    limit = max(HELD_OUT, min(fractions.values()))
    return [r for r in dataset.records if fractions[r.subject] <= limit], "a fifth of the subjects"


def _add_source(
    splits: Splits, source: Dataset, records: list[Record], seed: int, stable: bool
) -> None:
    dev = [record for record in records if record.split == DEV]
    pool = [record for record in records if record.split != DEV]
    if not pool:
        raise InputError(
            f"{source.name} has no training videos. To train on rows marked test, set "
            "--data.train_on_test true."
        )
    groups, how = group_records(pool), DEV
    if not dev:
        # The official training split gives up the dev set, so that it is the same in any grid.
        own = {key: group for key, group in groups.items() if group[0].split != TEST}
        if labels_of([r for group in own.values() for r in group]) != labels_of(pool):
            own = groups
        size = sum(map(len, own.values()))
        share = min(HELD_OUT, MOST_DEV / size) if source.benchmark else HELD_OUT
        dev = [r for key in _hold_out(own, share, seed, stable) for r in groups.pop(key)]
        part = "a fifth" if share == HELD_OUT else f"{share:.1%}"
        how = f"{part} of the training {'subjects' if has_subjects(pool) else 'groups'}"
    train = [record for group in groups.values() for record in group]
    train_subjects, dev_subjects = ({r.subject for r in side} for side in (train, dev))
    splits.groups += groups.values()
    splits.dev += sorted(dev, key=lambda record: record.path)
    splits.rule["sources"][source.name] = {
        "train": "train+test" if any(record.split == TEST for record in train) else TRAIN,
        "dev": how,
        "subject_disjoint": "" not in train_subjects | dev_subjects
        and train_subjects.isdisjoint(dev_subjects),
    }


def _hold_out(groups: dict[str, Group], share: float, seed: int, stable: bool) -> list[str]:
    """A `share` of the groups, with each class on both sides wherever the groups allow it.

    `stable` goes by each group's own hash, so that new groups move no old one.
    """
    order = sorted(groups, key=lambda key: hash_fraction(key, seed))
    labels = {key: frozenset(labels_of(groups[key])) for key in order}
    strata = defaultdict(list)
    for key in order:
        strata[labels[key]].append(key)
    if stable:
        chosen = [key for key in order if HELD_OUT < hash_fraction(key, seed) <= HELD_OUT + share]
    else:
        chosen = [key for keys in strata.values() for key in keys[: round(len(keys) * share)]]

    def leaves_every_class(keys: list[str]) -> bool:
        kept = {label for key in groups.keys() - keys for label in labels[key]}
        return all(labels[key] <= kept for key in keys)

    while chosen and not leaves_every_class(chosen):
        chosen.pop()
    for label in LABELS:
        if not any(label in labels[key] for key in chosen):
            spare = (k for k in order if label in labels[k] and leaves_every_class([*chosen, k]))
            chosen += list(islice(spare, 1))
    return chosen
