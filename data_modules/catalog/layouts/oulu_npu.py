"""OULU-NPU: everything, its four protocols included, follows from the file names."""

from collections.abc import Callable

from data_modules.catalog.annotations import Annotations, from_eyes
from data_modules.catalog.layouts.benchmark import Benchmark, Facts, read_each
from data_modules.catalog.records import ATTACK, DEV, LIVE, TEST, TRAIN, Record

STEM = r"(?P<phone>[1-6])_(?P<session>[1-3])_(?P<subject>[0-5]\d)_(?P<access>[1-5])"
ACCESS = {
    "1": (LIVE, "", ""),
    "2": (ATTACK, "print", "printer1"),
    "3": (ATTACK, "print", "printer2"),
    "4": (ATTACK, "replay", "display1"),
    "5": (ATTACK, "replay", "display2"),
}
TEST_SESSION = {"session": {"3"}}
TEST_MEDIA = {"instrument": {"printer2", "display2"}}


def _describe(field: dict[str, str]) -> Facts:
    label, attack_type, instrument = ACCESS[field["access"]]
    subject = int(field["subject"])
    split = TRAIN if subject <= 20 else DEV if subject <= 35 else TEST
    extra = {"instrument": instrument, "camera": field["phone"], "session": field["session"]}
    return label, str(subject), attack_type, split, extra


def _protocol(unseen: dict[str, set[str]]) -> Callable[[Record], bool]:
    """Test on these values of each column, and train on the others."""

    def includes(record: Record) -> bool:
        columns = filter(record.extra.get, unseen)  # A live video has no instrument.
        return all((record.extra[c] in unseen[c]) == (record.split == TEST) for c in columns)

    return includes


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
        "1": _protocol(TEST_SESSION),
        "2": _protocol(TEST_MEDIA),
        **{f"3_{k}": _protocol({"camera": {k}}) for k in "123456"},
        **{f"4_{k}": _protocol(TEST_SESSION | TEST_MEDIA | {"camera": {k}}) for k in "123456"},
    },
)
