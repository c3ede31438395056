"""CASIA-FASD: twelve videos a subject, of which only 1, 2 and HR_1 are live."""

from data_modules.catalog.layouts.benchmark import Benchmark, Facts, read_each
from data_modules.catalog.records import ATTACK, LIVE, TEST

KINDS = {
    ("1", "2", "HR_1"): (LIVE, "", ""),
    ("3", "4", "HR_2"): (ATTACK, "print", "warped_photo"),
    ("5", "6", "HR_3"): (ATTACK, "print", "cut_photo"),
    ("7", "8", "HR_4"): (ATTACK, "replay", "video"),
}
CODES = {code: kind for codes, kind in KINDS.items() for code in codes}
TRAINING_SUBJECTS = 20
STEM = r"(?P<code>[1-8]|HR_[1-4])"


def _describe(field: dict[str, str]) -> Facts:
    label, attack_type, instrument = CODES[field["code"].upper()]
    # Folder numbers restart at 1 in the test release, for other people.
    subject = int(field["subject"]) + (TRAINING_SUBJECTS if field["split"] == TEST else 0)
    return label, str(subject), attack_type, field["split"], {"instrument": instrument}


LAYOUT = Benchmark(
    name="casia_fasd",
    letter="C",
    title="CASIA-FASD",
    pattern=rf"(?P<split>train|test)_release/(?P<subject>\d+)/{STEM}\.avi",
    read=read_each(_describe),
    tree="{train,test}_release/1/{1..8,HR_1..HR_4}.avi",
    source="http://www.cbsr.ia.ac.cn/english/FASDB_Agreement/Agreement.pdf",
    published=600,
)
