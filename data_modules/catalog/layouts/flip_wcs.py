"""FLIP's RGB frames of WMCA, CASIA-SURF CeFA and CASIA-SURF. It scores their `test` folders."""

from collections.abc import Sequence
from pathlib import Path

from data_modules.catalog.folders import LABEL_WORDS
from data_modules.catalog.layouts.benchmark import Benchmark, Facts, Match, read_each
from data_modules.catalog.layouts.flip import SOURCE, join_frames
from data_modules.catalog.records import ATTACK, DEV, LIVE, TEST, WHOLE_FRAME, Record
from data_modules.catalog.splits import hash_fraction

FOLDERS = r"(?P<split>train|test)/(?P<label>real|fake)/"
WMCA_TYPES = {"0": "", "1": "glasses", "2": "mask", "3": "print", "4": "replay"}
CEFA_TYPES = {"1": "", "2": "print", "3": "print", "4": "replay"}
SURF_DEV_SHARE = 0.1


def _describe_wmca(field: dict[str, str]) -> Facts:
    attack_type = WMCA_TYPES[field["kind"]]
    return ATTACK if attack_type else LIVE, field["subject"], attack_type, field["split"], {}


def _read_wmca(name: str, root: Path, matches: Sequence[Match]) -> list[Record]:
    """The train folder holds every video, so it gives only those that the test folder lacks."""
    tested = {match["video"] for match in matches if match["split"].lower() == TEST}
    once = [m for m in matches if m["split"].lower() == TEST or m["video"] not in tested]
    return join_frames(read_each(_describe_wmca))(name, root, once)


def _describe_cefa(field: dict[str, str]) -> Facts:
    attack_type = CEFA_TYPES[field["kind"]]
    subject = f"{field['ethnicity']}_{field['subject']}"  # Each ethnicity counts from 1.
    return ATTACK if attack_type else LIVE, subject, attack_type, field["split"], {}


def _describe_surf(field: dict[str, str]) -> Facts:
    """Only the Training part names its people, so the dev set is some of those.

    The other parts are shuffled stills, and any cut of them would put a person on both sides.
    """
    label, subject = LABEL_WORDS[field["label"]], field["batch"] + field["subject"]
    split = DEV if subject and hash_fraction(subject, 0) < SURF_DEV_SHARE else field["split"]
    return label, subject, "print" if label == ATTACK else "", split, {}


LAYOUTS = (
    Benchmark(
        name="flip_wmca",
        title="FLIP's WMCA frames",
        pattern=(
            rf"{FOLDERS}(?P<video>\d\d\.\d\d\.\d\d_(?P<subject>\d{{3}})_\d\d_\d{{3}}_"
            r"(?P<kind>[0-4])_\d\d)_\d\d\.jpg"
        ),
        read=_read_wmca,
        tree="wmca/{train,test}/{real,fake}/31.01.18_035_01_000_0_01_00.jpg",
        source=SOURCE,
        published=1677,
    ),
    Benchmark(
        name="flip_cefa",
        title="FLIP's CeFA frames",
        pattern=(
            rf"{FOLDERS}(?P<video>(?P<ethnicity>[1-3])_(?P<subject>\d{{3}})_\d_\d_"
            r"(?P<kind>[1-4]))_\d\d\.jpg"
        ),
        read=join_frames(read_each(_describe_cefa)),
        tree="cefa/{train,test}/{real,fake}/3_499_1_1_1_00.jpg",
        source=SOURCE,
        published=6000,
    ),
    Benchmark(
        name="flip_surf",
        title="FLIP's CASIA-SURF frames",
        pattern=(
            rf"{FOLDERS}(?:(?:Val|Testing)_\d{{4}}_\d{{6}}-color|Training_(?:real|fake)_part_CLKJ_"
            r"(?P<batch>[A-Z]S)(?P<subject>\d+)_\w+\.rssdk_color_\d+)\.jpg"
        ),
        read=read_each(_describe_surf, boxes=(WHOLE_FRAME,)),
        tree="surf/{train,test}/{real,fake}/Val_0007_007243-color.jpg",
        source=SOURCE,
        published=96_584,
    ),
)
