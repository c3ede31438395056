"""SiW: names are subject, sensor, type, medium and session."""

from collections.abc import Sequence
from pathlib import Path

from data_modules.catalog.layouts.annotations import Annotations, from_corners
from data_modules.catalog.layouts.benchmark import Benchmark, Match, fields_of
from data_modules.catalog.records import ATTACK, LIVE, Record

TYPES = {"1": (LIVE, ""), "2": (ATTACK, "print"), "3": (ATTACK, "replay")}


def read(name: str, root: Path, matches: Sequence[Match]) -> list[Record]:
    records = []
    for match in matches:
        field = fields_of(match)
        label, attack_type = TYPES[field["type"]]
        instrument = attack_type and f"{attack_type}{field['medium']}"
        extra = {"instrument": instrument, "camera": field["sensor"], "session": field["session"]}
        facts = label, field["subject"], attack_type, field["split"]
        records.append(Record(name, root, match.string, *facts, extra=extra))
    return records


LAYOUT = Benchmark(
    name="siw",
    title="SiW",
    pattern=(
        r"(?P<split>train|test)/(?:live|spoof)/(?P<subject>\d{3})/"
        r"(?P=subject)-(?P<sensor>\d)-(?P<type>[1-3])-(?P<medium>\d)-(?P<session>\d)\.(?:mov|mp4)"
    ),
    read=read,
    tree="{Train,Test}/{live,spoof}/003/003-1-1-1-1.mov",
    source="http://cvlab.cse.msu.edu/siw-spoof-in-the-wild-database.html",
    published=4478,
    annotations=Annotations(".face", from_corners, numbered=False),
)
