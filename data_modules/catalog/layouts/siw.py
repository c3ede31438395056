"""SiW: names are subject, sensor, type, medium and session."""

from data_modules.catalog.annotations import Annotations, from_corners
from data_modules.catalog.layouts.benchmark import Benchmark, Facts, read_each
from data_modules.catalog.records import ATTACK, LIVE

TYPES = {"1": (LIVE, ""), "2": (ATTACK, "print"), "3": (ATTACK, "replay")}


def _describe(field: dict[str, str]) -> Facts:
    label, attack_type = TYPES[field["type"]]
    instrument = attack_type and f"{attack_type}{field['medium']}"
    extra = {"instrument": instrument, "camera": field["sensor"], "session": field["session"]}
    return label, field["subject"], attack_type, field["split"], extra


LAYOUT = Benchmark(
    name="siw",
    title="SiW",
    pattern=(
        r"(?P<split>train|test)/(?:live|spoof)/(?P<subject>\d{3})/"
        r"(?P=subject)-(?P<sensor>\d)-(?P<type>[1-3])-(?P<medium>\d)-(?P<session>\d)"
        r"(?:\.m)?\.(?:mov|mp4)"  # Sixteen videos were released as .m.mov.
    ),
    read=read_each(_describe),
    tree="{Train,Test}/{live,spoof}/003/003-1-1-1-1.mov",
    source="http://cvlab.cse.msu.edu/siw-spoof-in-the-wild-database.html",
    published=4469,  # As in Idiap's lists. The paper counts 4,478.
    annotations=Annotations(".face", from_corners, numbered=False),
)
