"""MSU-MFSD."""

from data_modules.catalog.annotations import Annotations, from_corners
from data_modules.catalog.layouts.benchmark import Benchmark, Facts, read_each
from data_modules.catalog.records import ATTACK, LIVE, TEST, TRAIN

# As in the dataset's train_sub_list.txt, which copies of it often lack.
TRAINING_SUBJECTS = {2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55}
ATTACK_TYPES = {"": "", "ipad_video": "replay", "iphone_video": "replay", "printed_photo": "print"}
STEM = (
    r"(?:real|(?P<attack>attack))_client(?P<subject>\d+)_(?P<camera>android|laptop)_SD_"
    r"(?(attack)(?P<instrument>ipad_video|iphone_video|printed_photo)_)scene01"
)


def _describe(field: dict[str, str]) -> Facts:
    instrument, subject = field["instrument"], field["subject"]
    split = TRAIN if int(subject) in TRAINING_SUBJECTS else TEST
    extra = {"instrument": instrument, "camera": field["camera"]}
    return ATTACK if instrument else LIVE, subject, ATTACK_TYPES[instrument], split, extra


LAYOUT = Benchmark(
    name="msu_mfsd",
    letter="M",
    title="MSU-MFSD",
    pattern=rf"{STEM}\.(?:mp4|mov)",
    read=read_each(_describe),
    tree="scene01/{real,attack}/*_client001_{android,laptop}_SD_*scene01.{mp4,mov}",
    source="https://biometrics.cse.msu.edu/Publications/Databases/MSUMobileFaceSpoofing/",
    published=280,
    annotations=Annotations(".face", from_corners),
)
