"""Replay-Attack. Its enrolment and competition videos match no pattern here, and stay out."""

from data_modules.catalog.annotations import Annotations, from_size
from data_modules.catalog.folders import SPLIT_WORDS
from data_modules.catalog.layouts.benchmark import Benchmark, Facts, read_each
from data_modules.catalog.records import ATTACK, LIVE

DEVICE = r"attack_(?P<device>print|mobile|highdef)_"
STEM = (
    r"client(?P<subject>\d+)_session01_"
    r"(?(device)[a-z]+_(?P<medium>photo|video)|webcam_authenticate)"
    r"_(?P<light>adverse|controlled)(?:_[12])?"
)


def _describe(field: dict[str, str]) -> Facts:
    label, attack_type, instrument = LIVE, "", ""
    if field["device"]:
        label, instrument = ATTACK, f"{field['device']}_{field['medium']}"
        attack_type = "print" if field["device"] == "print" else "replay"
    extra = {"instrument": instrument, "light": field["light"]}
    return label, field["subject"], attack_type, SPLIT_WORDS[field["split"]], extra


LAYOUT = Benchmark(
    name="replay_attack",
    letter="I",
    title="Replay-Attack",
    pattern=rf"(?P<split>train|devel|test)/(?:real/|attack/(?:fixed|hand)/{DEVICE}){STEM}\.mov",
    read=read_each(_describe),
    tree="{train,devel,test}/{real,attack/fixed,attack/hand}/*client001_session01_*.mov",
    source="https://www.idiap.ch/dataset/replayattack",
    published=1200,
    annotations=Annotations(".face", from_size),
)
