"""CelebA-Spoof: stills in a folder for each person, with attack types in a label file."""

import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from data_modules.catalog.annotations import Annotations, from_size
from data_modules.catalog.layouts.benchmark import Benchmark, Match, fields_of, home_of
from data_modules.catalog.records import ATTACK, LIVE, Record, RelativeBox
from data_modules.errors import InputError

log = logging.getLogger(__name__)

LABEL_FOLDER = "metas/intra_test"
TYPE_INDEX = 40
BOX_SCALE = 224
KINDS = {
    0: ("", ""),
    1: ("print", "photo"),
    2: ("print", "poster"),
    3: ("print", "a4"),
    4: ("mask", "face_mask"),
    5: ("mask", "upper_body_mask"),
    6: ("mask", "region_mask"),
    7: ("replay", "pc"),
    8: ("replay", "pad"),
    9: ("replay", "phone"),
    10: ("mask", "3d_mask"),
}


def read(name: str, root: Path, matches: Sequence[Match]) -> list[Record]:
    kinds: dict[str, tuple[str, str]] = {}
    for home in sorted(set(map(home_of, matches))):
        for file in _label_files(root / home):
            kinds |= _read_kinds(file)
    extras = {instrument: {"instrument": instrument} for _, instrument in KINDS.values()}
    records = []
    for match in matches:
        field = fields_of(match)
        attack_type, instrument = kinds.get(field["tail"], KINDS[0])
        # The label files list some images of the live folders as attacks.
        label = ATTACK if attack_type or field["folder"] == "spoof" else LIVE
        facts = label, field["subject"], attack_type, field["split"]
        records.append(Record(name, root, match.string, *facts, extra=extras[instrument]))
    if untyped := sum(not (record.is_live or record.attack_type) for record in records):
        log.warning(
            f"{name}: {untyped} attacks have no type in {LABEL_FOLDER}/*_label.json. For rates by "
            "type, put the release's metas folder beside Data."
        )
    return records


def _label_files(home: Path) -> list[Path]:
    """They are beside the Data folder."""
    return sorted((home.absolute().parent / LABEL_FOLDER).glob("[!.]*_label.json"))


def _read_kinds(file: Path) -> dict[str, tuple[str, str]]:
    try:
        entries = json.loads(file.read_bytes()).items()
        return {path.lower().removeprefix("data/"): KINDS[row[TYPE_INDEX]] for path, row in entries}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} is not a CelebA-Spoof label file ({error!r}). Download it again."
        ) from None


def _confirm(home: Path, tails: Sequence[str]) -> bool:
    """Anyone might keep a train/7/live/1.jpg, so look for a further mark of the release."""
    as_released = home.name == "Data" and all(re.search(r"/\d{6}\.", tail) for tail in tails)
    boxes = (home / f"{tail.rpartition('.')[0]}_BB.txt" for tail in tails)
    return as_released or bool(_label_files(home)) or any(map(Path.exists, boxes))


def _box(*numbers: float) -> RelativeBox | None:
    box = from_size(*numbers)
    return RelativeBox(*(side / BOX_SCALE for side in box)) if box else None


LAYOUT = Benchmark(
    name="celeba_spoof",
    title="CelebA-Spoof",
    pattern=r"(?P<split>train|test)/(?P<subject>\d+)/(?P<folder>live|spoof)/\d+\.(?:jpg|png)",
    read=read,
    tree="Data/{train,test}/1/{live,spoof}/000001.{jpg,png}",
    source="https://github.com/ZhangYuanhan-AI/CelebA-Spoof",
    published=494_405 + 67_170,  # As released. The paper counts 625,537.
    annotations=Annotations("_BB.txt", _box, numbered=False),
    confirm=_confirm,
)
