"""ROSE-Youtu: names are kind, speech, camera, glasses, background, subject and a counter."""

from data_modules.catalog.layouts.benchmark import Benchmark, Facts, read_each
from data_modules.catalog.records import ATTACK, LIVE, TEST, TRAIN

TRAINING_SUBJECTS = {2, 3, 4, 5, 6, 7, 9, 10, 11, 12}
ATTACK_TYPES = {"g": "", "p": "print", "v": "replay", "m": "mask"}
"""By the first letter of the kind."""


def _describe(field: dict[str, str]) -> Facts:
    attack_type = ATTACK_TYPES[field["kind"][0]]
    split = TRAIN if int(field["subject"]) in TRAINING_SUBJECTS else TEST
    extra = {"instrument": attack_type and field["kind"], "camera": field["camera"]}
    return ATTACK if attack_type else LIVE, field["subject"], attack_type, split, extra


LAYOUT = Benchmark(
    name="rose_youtu",
    title="ROSE-Youtu",
    pattern=(
        r"(?P<kind>G|P[sq]|V[lm]|M[cful])_N?T_(?P<camera>[a-z0-9]+)_w?g_[a-z0-9]+_"
        r"(?P<subject>\d+)_\d+\.mp4"
    ),
    read=read_each(_describe),
    tree="2/G_NT_5s_g_E_2_1.mp4",
    source="https://rose1.ntu.edu.sg/dataset/faceLivenessDetection/",
)
