"""A user's own tree, labelled by its folders' names."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import dropwhile, pairwise
from pathlib import Path

from data_modules.catalog.records import ATTACK, DEV, LIVE, TEST, TRAIN, Record
from data_modules.errors import InputError
from data_modules.storage.files import is_media

_LABELS = {
    LIVE: ("live", "real", "reals", "bonafide", "bona_fide", "bona", "genuine"),
    ATTACK: ("attack", "attacks", "fake", "fakes", "spoof", "spoofs", "spoofed", "print", "replay"),
}
_SPLITS = {
    TRAIN: ("train", "training"),
    DEV: ("dev", "devel", "development", "val", "valid", "validation"),
    TEST: ("test", "testing", "eval", "evaluation", "holdout"),
}
LABEL_WORDS = {word: label for label, words in _LABELS.items() for word in words}
SPLIT_WORDS = {word: split for split, words in _SPLITS.items() for word in words}
TYPE_WORDS = {"print", "replay", "printed", "paper", "cutout", "mask", "screen", "display"}
_MEDIA = {*TYPE_WORDS, "photo", "video"}
_KNOWN = {*LABEL_WORDS, *SPLIT_WORDS, *_MEDIA, "fide"}
_NO_TYPES = {*LABEL_WORDS, *SPLIT_WORDS, "fixed", "hand"} - TYPE_WORDS
_FILLER = r"^\d+[\W_]|[23]d|(set|data|split|files|images?|imgs?|photos|videos|frames|faces?)+\b"

Folder = tuple[str, ...]


def read(name: str, root: Path, files: Sequence[str]) -> list[Record]:
    """A record for each file that is under a folder called live, fake and so on."""
    homes = {path: tuple(path.split("/")[:-1]) for path in filter(is_media, files)}
    folders = sorted(set(homes.values()))
    names = {name for folder in folders for name in folder}
    said = labels_named(names)
    labels, splits = _nearest(root, folders, said), _nearest(root, folders, splits_named(names))
    types = _attack_types(labels, said)
    return [
        Record(name, root, path, labels[home], "", types.get(home, ""), splits[home])
        for path, home in homes.items()
        if labels[home]
    ]


def is_labelled(path: str) -> bool:
    return is_media(path) and not LABEL_WORDS.keys().isdisjoint(path.lower().split("/")[:-1])


def unread(records: Sequence[Record]) -> list[str]:
    """Folder names that contradict the records, or that may be subjects or types not read."""
    homes = {((r.frames or [r.path])[0].rpartition("/")[0], r.label, r.split): r for r in records}
    names = {name for home, *_ in homes for name in home.split("/") if _words(name)}
    names -= {name for name in names if all(name in home.split("/") for home, *_ in homes)}
    said, found = labels_named(names) | splits_named(names), set()
    for (home, *facts), record in homes.items():
        for name in names.intersection(home.split("/")):
            is_read = record.subject or name.lower() == record.attack_type
            is_lost_type = ATTACK in facts and not record.attack_type and _words(name) & TYPE_WORDS
            if is_lost_type or not (said[name] in facts if name in said else is_read):
                found.add(name)
    return sorted(found)


def labels_named(names: Collection[str]) -> dict[str, str]:
    """The label of each name. Mask or screen means attack, unless a name such as fake does."""
    labels = _meanings(names, LABEL_WORDS)
    if any(labels[name] == ATTACK and not _words(name) & _MEDIA for name in labels):
        return labels
    return _meanings(names, LABEL_WORDS | dict.fromkeys(TYPE_WORDS, ATTACK))


def splits_named(names: Collection[str]) -> dict[str, str]:
    """The split of each name. Beside a test split, eval means the dev split."""
    evaluation = DEV if any(_words(name) & {"test", "testing"} for name in names) else TEST
    return _meanings(names, SPLIT_WORDS | {"eval": evaluation, "evaluation": evaluation})


def _words(name: str) -> set[str]:
    return set(re.findall(r"\d+|[^\W\d]+", re.sub(_FILLER, " ", name.lower().replace("_", " "))))


def _meanings(names: Collection[str], table: Mapping[str, str]) -> dict[str, str]:
    """The names that mean one thing. An unknown word, as in not_live, leaves a name unread."""
    meant = {name: {table[word] for word in _words(name) & table.keys()} for name in names}
    meant = {name: meanings for name, meanings in meant.items() if len(meanings) == 1}
    # A word that goes with two meanings, as in casia_train and casia_test, changes neither.
    uses: dict[str, set[str]] = defaultdict(set)
    for name in meant:
        for word in _words(name) - _KNOWN:
            uses[word] |= meant[name]
    unknown = {word for word in uses if len(uses[word]) == 1}
    return {name: min(meant[name]) for name in meant if not _words(name) & unknown}


def _nearest(root: Path, folders: Sequence[Folder], said: Mapping[str, str]) -> dict[Folder, str]:
    """What the nearest name above each folder's files says, unless a higher one contradicts it."""
    chains = {f: [f[: i + 1] for i, name in enumerate(f) if name in said] for f in folders}
    nested = [pair for chain in chains.values() for pair in pairwise(chain)]
    inside, beside = defaultdict(set), defaultdict(set)
    for outer, inner in nested:
        inside[outer].add(said[inner[-1]])
    for folder in {folder for chain in chains.values() for folder in chain}:
        beside[folder[:-1]].add(said[folder[-1]])
    for outer, inner in nested:
        first, second = said[outer[-1]], said[inner[-1]]
        # replay/{real,fake} is a dataset's name, and train/val a part set aside.
        is_wrapper = len(inside[outer]) > 1 and len(beside[outer[:-1]]) == 1
        if first != second and not is_wrapper and (first, second) != (TRAIN, DEV):
            raise InputError(
                f"In {root.joinpath(*inner)}, '{outer[-1]}' says {first} and '{inner[-1]}' says "
                f"{second}. Rename or move one of the folders, or list the files in a manifest.csv."
            )
    return {folder: said[chain[-1][-1]] if chain else "" for folder, chain in chains.items()}


def _attack_types(labels: Mapping[Folder, str], said: Mapping[str, str]) -> dict[Folder, str]:
    """A name with a number, or with a word that live files have too, is a person or a recording."""
    live = [folder for folder in labels if labels[folder] == LIVE]
    shared = {word for folder in live for name in folder for word in _words(name)} | _NO_TYPES
    types, depths = {}, set()
    guesses: dict[Folder, str] = {}
    for folder in (folder for folder in labels if labels[folder] == ATTACK):
        label = next((n.lower() for n in reversed(folder) if n.lower() in LABEL_WORDS), "")
        if label in TYPE_WORDS:
            types[folder] = label
        for name in dropwhile(lambda name: name not in said, folder):
            own = _words(name) - shared
            is_plain = _words(name) - own <= _KNOWN and all(map(str.isalpha, own))
            if known := own & TYPE_WORDS:
                types.setdefault(folder, name.lower() if is_plain else min(known))
                depths.add(folder.index(name))
            elif own and is_plain:
                guesses.setdefault(folder, name)
    # Other names are types if they stand beside known ones, or if only the attacks are subdivided.
    is_flat = all(folder[-1] in said or _words(folder[-1]) <= _KNOWN for folder in live)
    trusted = is_flat and len({*guesses.values()}) > 1
    return {f: n.lower() for f, n in guesses.items() if trusted or f.index(n) in depths} | types
