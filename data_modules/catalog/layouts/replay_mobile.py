"""Replay-Mobile. Its enrolment videos match no pattern here, and stay out.

Its face locations are not read: they refer to frames that its authors' code turns and, for some
videos, mirrors.
"""

from data_modules.catalog.folders import SPLIT_WORDS
from data_modules.catalog.layouts.benchmark import Benchmark, Facts, read_each
from data_modules.catalog.records import ATTACK, LIVE

ATTACK_TYPES = {"": "", "print": "print", "mattescreen": "replay"}


def _describe(field: dict[str, str]) -> Facts:
    device = field["device"]
    instrument = device and f"{device}_{field['medium']}"
    extra = {"instrument": instrument, "camera": field["camera"], "light": field["light"]}
    label, split = ATTACK if device else LIVE, SPLIT_WORDS[field["split"]]
    return label, field["subject"], ATTACK_TYPES[device], split, extra


LAYOUT = Benchmark(
    name="replay_mobile",
    title="Replay-Mobile",
    pattern=(
        r"(?P<split>train|devel|test)/(?:real/|(?P<attack>attack/attack_))"
        r"client(?P<subject>\d+)_session\d+_"
        r"(?(attack)(?P<device>print|mattescreen)_(?:fixed|hand)|authenticate)"
        r"_(?P<camera>mobile|tablet)_(?(attack)(?P<medium>photo|video)_)(?P<light>[a-z]+)\.mov"
    ),
    read=read_each(_describe),
    tree="{train,devel,test}/{real,attack}/*client001_session01_*_{mobile,tablet}_*.mov",
    source="https://www.idiap.ch/dataset/replay-mobile",
    published=1030,
)
