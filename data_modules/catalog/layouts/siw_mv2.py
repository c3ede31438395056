"""SiW-Mv2: a video's name gives its attack type, and four lists from the authors give its split.

Nothing names a video's subject.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from data_modules.catalog.layouts.benchmark import Benchmark, Match
from data_modules.catalog.records import ATTACK, LIVE, TEST, TRAIN, Record
from data_modules.errors import InputError
from data_modules.storage.files import list_files, read_text

log = logging.getLogger(__name__)

SOURCE = "https://github.com/CHELSEA234/Multi-domain-learning-FAS"
ATTACK_TYPES = {
    "live": "",
    "makeup_co": "cosmetic",
    "makeup_im": "impersonation",
    "makeup_ob": "obfuscation",
    "mask_half": "half_mask",
    "mask_mann": "mannequin",
    "mask_paper": "paper_mask",
    "mask_silicone": "silicone_mask",
    "mask_trans": "transparent_mask",
    "partial_eye": "partial_eye",
    "partial_funnyeye": "funny_eye",
    "partial_mouth": "partial_mouth",
    "partial_paperglass": "paper_glasses",
    "paper": "print",
    "replay": "replay",
}
"""By the start of a video's name. The folders' names vary between copies."""
LISTS = {
    "trainlist_live.txt": (TRAIN, 531),
    "trainlist_all.txt": (TRAIN, 533),
    "testlist_live.txt": (TEST, 265),
    "testlist_all.txt": (TEST, 362),
}
"""Each list's split, and how many different videos it names. Despite "all", those hold attacks."""
STEM = rf"(?P<stem>(?P<kind>{'|'.join(ATTACK_TYPES)})_\d+)"
SUFFIX = r"\.(?:mov|mp4|avi)"
WHERE = f"Copy them from source_SiW_Mv2/pro_3_text at {SOURCE} into the dataset's folder."


def read(name: str, root: Path, matches: Sequence[Match]) -> list[Record]:
    splits = _read_splits(root)
    if not splits:
        log.warning(f"{name} has no splits without {', '.join(LISTS)}. {WHERE}")
    records = []
    for match in matches:
        attack_type, stem = ATTACK_TYPES[match["kind"].lower()], match["stem"].lower()
        # The authors never train on a video that no list names, but protocol II tests on it.
        split = splits.get(stem, TEST) if splits else ""
        facts = ATTACK if attack_type else LIVE, "", attack_type, split
        records.append(Record(name, root, match.string, *facts, extra=_listed(stem in splits)))
    return records


def _listed(is_listed: bool) -> dict[str, str]:
    return {"listed": "yes" if is_listed else "no"}


def _read_splits(root: Path) -> dict[str, str]:
    """The split of each stem, from the lists anywhere under `root`."""
    files = [root / file for file in list_files(root) if Path(file).name.lower() in LISTS]
    if files and (missing := LISTS.keys() - {file.name.lower() for file in files}):
        raise InputError(f"{root} lacks SiW-Mv2's {', '.join(sorted(missing))}. {WHERE}")
    splits: dict[str, str] = {}
    for file in files:
        (split, official), stems = LISTS[file.name.lower()], set(_read_stems(file))
        if both := sorted(stem for stem in stems if splits.setdefault(stem, split) != split):
            raise InputError(f"{file} names {both[0]}, which a list of the other split names too.")
        if len(stems) != official:
            log.warning(
                f"{file} names {len(stems)} videos, and the official list {official}. To compare "
                f"with papers, use the official lists. {WHERE}"
            )
    return splits


def _read_stems(file: Path) -> Iterator[str]:
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if match := re.fullmatch(rf"{STEM}(?:{SUFFIX})?", line.strip(), re.IGNORECASE):
            yield match["stem"].lower()
        elif line.strip():
            raise InputError(
                f"{file}, line {number}: '{line.strip()}' is not the name of a SiW-Mv2 video. "
                "Each line holds one name, such as Live_10."
            )


def _confirm(home: Path, tails: Sequence[str]) -> bool:
    """Anyone might keep a live/live_1.mp4, so look for a name that is SiW-Mv2's alone."""
    is_named = re.search(r"siw.?m", f"{home.parent.name}/{home.name}", re.IGNORECASE)
    own = re.compile(r"/(makeup_(co|im|ob)|mask_mann|partial_funnyeye)_\d+\.", re.IGNORECASE)
    return bool(is_named) or any(map(own.search, tails))


LAYOUT = Benchmark(
    name="siw_mv2",
    title="SiW-Mv2",
    pattern=rf"(?:live|spoof/[^/]+)/{STEM}{SUFFIX}",
    read=read,
    tree="{Live/Live_10,Spoof/Makeup_Cosmetic/Makeup_Co_9}.mov",
    source=SOURCE,
    published=785 + 915,
    protocols={"1": lambda record: record.extra == _listed(True)},
    confirm=_confirm,
)
