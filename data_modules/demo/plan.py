"""Which files the corpus holds: a sparse choice of each benchmark's real paths."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

Kind = Literal["live", "print", "replay"]
Row = tuple[str, int, Kind]

OULU_SUBJECTS = {"Train": range(1, 7), "Dev": range(21, 24), "Test": range(36, 42)}
CASIA_SUBJECTS = {"train": range(1, 7), "test": range(21, 26)}
REPLAY_SUBJECTS = {"train": (1, 2, 4, 6, 7, 8), "devel": (3, 5, 10), "test": (9, 11, 13, 14)}
MSU_SUBJECTS = {"train": (2, 3, 5, 6, 7, 8), "test": (1, 13, 14, 23, 24)}

OULU_KINDS: dict[int, Kind] = {1: "live", 2: "print", 3: "print", 4: "replay", 5: "replay"}


@dataclass(frozen=True)
class Take:
    """One clip to be made. `path` is relative to the dataset's folder."""

    dataset: str
    path: str
    subject: int
    kind: Kind


def plan_takes() -> list[Take]:
    return [Take(dataset, *row) for dataset, rows in DATASETS.items() for row in rows()]


def subject_lists() -> dict[str, str]:
    """The text of MSU-MFSD's two lists, by path under the corpus."""
    return {
        f"msu_mfsd/{split}_sub_list.txt": "\r\n".join(f"{subject:02d}" for subject in subjects)
        for split, subjects in MSU_SUBJECTS.items()
    }


def _oulu_npu() -> Iterator[Row]:
    for split, subjects in OULU_SUBJECTS.items():
        for turn, subject in enumerate(subjects):
            for phone, session, access in _oulu_conditions(turn, is_test=split == "Test"):
                path = f"{split}_files/{phone}_{session}_{subject:02d}_{access}.avi"
                yield path, subject, OULU_KINDS[access]


def _oulu_conditions(turn: int, is_test: bool) -> list[tuple[int, int, int]]:
    """(phone, session, access) of one subject's clips.

    Protocol 4 is the strictest, so a live clip, a print and a replay that it admits, on each phone
    in turn, fill every fold of every protocol. Two more clips make the protocols differ.
    """
    training, testing = (1 + turn % 2, (2, 4)), (3, (3, 5))
    session, attacks = testing if is_test else training
    other_session, other_attacks = training if is_test else testing
    admitted = [(1 + turn, session, access) for access in (1, *attacks)]
    others = [(6 - turn, other_session, access) for access in (1, other_attacks[turn % 2])]
    return admitted + others


def _casia_fasd() -> Iterator[Row]:
    for split, subjects in CASIA_SUBJECTS.items():
        for turn, subject in enumerate(subjects):
            folder = f"{split}_release/{turn + 1}"  # Numbers restart in the test folder.
            yield f"{folder}/{1 + turn % 2}.avi", subject, "live"
            yield f"{folder}/HR_1.avi", subject, "live"
            yield f"{folder}/{('3', '4', 'HR_2')[turn % 3]}.avi", subject, "print"
            yield f"{folder}/{('HR_4', '7', '8')[turn % 3]}.avi", subject, "replay"


def _replay_attack() -> Iterator[Row]:
    lights = ("controlled", "adverse")
    for split, subjects in REPLAY_SUBJECTS.items():
        for turn, subject in enumerate(subjects):
            client = f"client{subject:03d}_session01"
            for light in lights:
                yield f"{split}/real/{client}_webcam_authenticate_{light}_1.mov", subject, "live"
            attack = f"{split}/attack/{('hand', 'fixed')[turn % 2]}/attack"
            light, screen = lights[turn // 2 % 2], ("mobile", "highdef")[turn % 2]
            yield f"{attack}_print_{client}_highdef_photo_{light}.mov", subject, "print"
            yield f"{attack}_{screen}_{client}_{screen}_video_{light}.mov", subject, "replay"


def _msu_mfsd() -> Iterator[Row]:
    cameras = (("android", "mp4"), ("laptop", "mov"))
    for subjects in MSU_SUBJECTS.values():
        for turn, subject in enumerate(subjects):
            client = f"client{subject:03d}"
            for camera, suffix in cameras:
                yield f"scene01/real/real_{client}_{camera}_SD_scene01.{suffix}", subject, "live"
            (camera, suffix), screen = cameras[turn % 2], ("ipad", "iphone")[turn // 2 % 2]
            attack = f"scene01/attack/attack_{client}_{camera}_SD"
            yield f"{attack}_printed_photo_scene01.{suffix}", subject, "print"
            yield f"{attack}_{screen}_video_scene01.{suffix}", subject, "replay"


DATASETS = {
    "oulu_npu": _oulu_npu,
    "casia_fasd": _casia_fasd,
    "replay_attack": _replay_attack,
    "msu_mfsd": _msu_mfsd,
}
