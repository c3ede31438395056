"""OULU-NPU: everything, its four protocols included, follows from the file names."""

from collections.abc import Callable

from data_modules.catalog.layouts.benchmark import (
    Annotations,
    Benchmark,
    Facts,
    from_eyes,
    read_each,
)
from data_modules.catalog.records import ATTACK, DEV, LIVE, TEST, TRAIN, Record

STEM = r"(?P<phone>[1-6])_(?P<session>[1-3])_(?P<subject>[0-5]\d)_(?P<access>[1-5])"
ACCESS = {
    "1": (LIVE, "", ""),
    "2": (ATTACK, "print", "printer1"),
    "3": (ATTACK, "print", "printer2"),
    "4": (ATTACK, "replay", "display1"),
    "5": (ATTACK, "replay", "display2"),
}


def _describe(field: dict[str, str]) -> Facts:
    label, attack_type, instrument = ACCESS[field["access"]]
    subject = int(field["subject"])
    split = TRAIN if subject <= 20 else DEV if subject <= 35 else TEST
    extra = {"instrument": instrument, "camera": field["phone"], "session": field["session"]}
    return label, str(subject), attack_type, split, extra


def _unseen(column: str, *values: str) -> Callable[[Record], bool]:
    """Test on these values of a column, and train on the others."""
    return lambda record: (record.extra[column] in values) == (record.split == TEST)


def _by_instrument(record: Record) -> bool:
    return record.is_live or _unseen("instrument", "printer2", "display2")(record)


def _all_of(*rules: Callable[[Record], bool]) -> Callable[[Record], bool]:
    return lambda record: all(rule(record) for rule in rules)


_by_session = _unseen("session", "3")

LAYOUT = Benchmark(
    name="oulu_npu",
    letter="O",
    title="OULU-NPU",
    pattern=rf"{STEM}\.avi",
    read=read_each(_describe),
    tree="{Train,Dev,Test}_files/1_1_01_1.avi",
    source="https://sites.google.com/site/oulunpudatabase/",
    published=4950,
    annotations=Annotations(".txt", from_eyes),
    protocols={
        "1": _by_session,
        "2": _by_instrument,
        **{f"3_{k}": _unseen("camera", k) for k in "123456"},
        **{f"4_{k}": _all_of(_by_session, _by_instrument, _unseen("camera", k)) for k in "123456"},
    },
)
