"""A user's own tree, labelled by its folders' names."""

import logging
from collections.abc import Container, Sequence
from pathlib import Path

from data_modules.catalog.records import ATTACK, DEV, LIVE, TEST, TRAIN, Record
from data_modules.storage.files import is_media

_LABELS = {
    LIVE: ("live", "real", "bonafide", "bona fide", "bona_fide", "bona-fide", "genuine"),
    ATTACK: ("attack", "attacks", "fake", "spoof", "spoofed", "print", "replay"),
}
_SPLITS = {
    TRAIN: ("train", "training"),
    DEV: ("dev", "devel", "development", "val", "valid", "validation"),
    TEST: ("test", "testing"),
}

LABEL_WORDS = {word: label for label, words in _LABELS.items() for word in words}
SPLIT_WORDS = {word: split for split, words in _SPLITS.items() for word in words}
ATTACK_TYPE_WORDS = ("print", "replay")
"""Label words that also give the type of attack."""


log = logging.getLogger(__name__)


def read(name: str, root: Path, files: Sequence[str]) -> list[Record]:
    """Label each file by the nearest folder above it that is called live, fake and so on."""
    records, unlabelled = [], []
    for path in filter(is_media, files):
        folders = _folders(path)
        if word := _nearest(folders, LABEL_WORDS):
            attack_type = word if word in ATTACK_TYPE_WORDS else ""
            split = SPLIT_WORDS.get(_nearest(folders, SPLIT_WORDS), "")
            records.append(Record(name, root, path, LABEL_WORDS[word], "", attack_type, split))
        else:
            unlabelled.append(path)
    if records and unlabelled:
        log.warning(
            f"{name}: left out {len(unlabelled)} files that are in no live or attack folder, "
            f"such as {unlabelled[0]}."
        )
    return records


def is_labelled(path: str) -> bool:
    return is_media(path) and bool(_nearest(_folders(path), LABEL_WORDS))


def _folders(path: str) -> list[str]:
    return path.lower().split("/")[:-1]


def _nearest(folders: Sequence[str], words: Container[str]) -> str:
    return next((folder for folder in reversed(folders) if folder in words), "")
