"""Replay-Attack. Its enrolment and competition videos match no pattern here, and stay out."""

from collections.abc import Sequence
from pathlib import Path

from data_modules.catalog.folders import SPLIT_WORDS
from data_modules.catalog.layouts.annotations import Annotations, from_size
from data_modules.catalog.layouts.benchmark import Benchmark, Match, fields_of
from data_modules.catalog.records import ATTACK, LIVE, Record

DEVICE = r"attack_(?P<device>print|mobile|highdef)_"
STEM = (
    r"client(?P<subject>\d+)_session01_"
    r"(?(device)[a-z]+_(?P<medium>photo|video)|webcam_authenticate)"
    r"_(?P<light>adverse|controlled)(?:_[12])?"
)


def read(name: str, root: Path, matches: Sequence[Match]) -> list[Record]:
    records = []
    for match in matches:
        field = fields_of(match)
        label, attack_type, instrument = LIVE, "", ""
        if field["device"]:
            label, instrument = ATTACK, f"{field['device']}_{field['medium']}"
            attack_type = "print" if field["device"] == "print" else "replay"
        subject, split = field["subject"], SPLIT_WORDS[field["split"]]
        extra = {"instrument": instrument, "light": field["light"]}
        records.append(
            Record(name, root, match.string, label, subject, attack_type, split, extra=extra)
        )
    return records


LAYOUT = Benchmark(
    name="replay_attack",
    letter="I",
    title="Replay-Attack",
    pattern=rf"(?P<split>train|devel|test)/(?:real/|attack/(?:fixed|hand)/{DEVICE}){STEM}\.mov",
    read=read,
    tree="{train,devel,test}/{real,attack/fixed,attack/hand}/*client001_session01_*.mov",
    source="https://www.idiap.ch/dataset/replayattack",
    published=1200,
    annotations=Annotations(".face", from_size),
)
