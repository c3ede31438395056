"""`NAME@unseen_TYPE`: one attack type is kept out of training, and is the only one tested."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from data_modules.catalog.records import Dataset, Record
from data_modules.errors import InputError
from data_modules.storage.spelling import folded

log = logging.getLogger(__name__)

PREFIX = "unseen_"


def attack_types(dataset: Dataset) -> list[str]:
    """The types that can be left out in turn."""
    types = sorted({record.attack_type for record in dataset.records if not record.is_live} - {""})
    if len(types) < 2:
        raise InputError(
            f"Leaving an attack type out takes two types or more, and {dataset.name} has "
            f"{f'only {types[0]}' if types else 'none'}. Give them in the attack_type column of a "
            "manifest.csv, or as folders such as attack/print and attack/replay."
        )
    return types


def hold_out(dataset: Dataset, attack_type: str) -> Dataset:
    """Attacks without a type are left out altogether, since they may be of this one."""
    types = {folded(name): name for name in attack_types(dataset)}
    if folded(attack_type) not in types:
        known = ", ".join(types.values())
        raise InputError(f"{dataset.name} has no attack type '{attack_type}'; it has {known}.")
    records = [record for record in dataset.records if record.is_live or record.attack_type]
    if untyped := len(dataset.records) - len(records):
        log.warning(
            f"{dataset.name}: left out {untyped} attacks that have no type. To use them, give each "
            "an attack_type in a manifest.csv."
        )
    return replace(dataset, records=records, unseen_attack=types[folded(attack_type)])


def is_unseen(dataset: Dataset, record: Record) -> bool:
    return not record.is_live and record.attack_type == (dataset.unseen_attack or None)


def unseen_test_set(
    dataset: Dataset, test: Iterable[Record], seen: Iterable[Record] | None
) -> list[Record]:
    """The live videos of the usual `test` set, and its attacks of the unseen type.

    If the dataset is a source too, `seen` holds its train and dev records, and attacks from those
    splits join unless they show someone who is seen.
    """
    chosen = {record for record in test if record.is_live or is_unseen(dataset, record)}
    if seen is not None:
        people = {"", *map(dataset.subject_of, seen)}
        attacks = (record for record in dataset.records if is_unseen(dataset, record))
        chosen |= {record for record in attacks if dataset.subject_of(record) not in people}
    if all(record.is_live for record in chosen):
        raise InputError(
            f"{dataset.name} has no {dataset.unseen_attack} attack to test on: all of them are "
            "outside its test split. Mark some of their subjects test in a manifest.csv."
        )
    return [record for record in dataset.records if record in chosen]
