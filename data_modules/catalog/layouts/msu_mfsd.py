"""MSU-MFSD."""

from collections.abc import Sequence
from pathlib import Path

from data_modules.catalog.layouts.annotations import Annotations, from_corners
from data_modules.catalog.layouts.benchmark import Benchmark, Match
from data_modules.catalog.records import ATTACK, LIVE, TEST, TRAIN, Record

# As in the dataset's train_sub_list.txt, which copies of it often lack.
TRAINING_SUBJECTS = {2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55}
ATTACK_TYPES = {"": "", "ipad_video": "replay", "iphone_video": "replay", "printed_photo": "print"}
STEM = (
    r"(?:real|(?P<attack>attack))_client(?P<subject>\d+)_(?P<camera>android|laptop)_SD_"
    r"(?(attack)(?P<instrument>ipad_video|iphone_video|printed_photo)_)scene01"
)


def read(name: str, root: Path, matches: Sequence[Match]) -> list[Record]:
    records = []
    for match in matches:
        instrument, subject = (match["instrument"] or "").lower(), int(match["subject"])
        label, attack_type = ATTACK if instrument else LIVE, ATTACK_TYPES[instrument]
        split = TRAIN if subject in TRAINING_SUBJECTS else TEST
        extra = {"instrument": instrument, "camera": match["camera"].lower()}
        records.append(
            Record(name, root, match.string, label, str(subject), attack_type, split, extra=extra)
        )
    return records


LAYOUT = Benchmark(
    name="msu_mfsd",
    letter="M",
    title="MSU-MFSD",
    pattern=rf"{STEM}\.(?:mp4|mov)",
    read=read,
    tree="scene01/{real,attack}/*_client001_{android,laptop}_SD_*scene01.{mp4,mov}",
    source="https://biometrics.cse.msu.edu/Publications/Databases/MSUMobileFaceSpoofing/",
    published=280,
    annotations=Annotations(".face", from_corners),
)
