"""A user's own data, listed in manifest.csv."""

import logging
import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from natsort import natsorted

from data_modules.catalog.folders import LABEL_WORDS, TYPE_WORDS, labels_named, splits_named
from data_modules.catalog.records import ATTACK, LIVE, Box, Record
from data_modules.errors import InputError
from data_modules.storage.csv_files import TRUTH, Row, column_key, read_rows, without_zero_decimal
from data_modules.storage.files import is_image, is_media
from data_modules.storage.spelling import Finder, composed, folded, usual_spellings

log = logging.getLogger(__name__)

FILE_NAME = "manifest.csv"
TABLE_NAME = re.compile(r"(manifest|labels?|metadata|annotations?)(\.(csv|tsv|txt))+", re.I)
BOX_COLUMNS = ("x", "y", "width", "height")
FLAG_COLUMNS = {"is_live": (ATTACK, LIVE), "is_attack": (LIVE, ATTACK)}
COLUMNS = {"path", "label", *FLAG_COLUMNS, "subject", "attack_type", "split", "video", *BOX_COLUMNS}
SYNONYMS = {
    "path": "path|file_path|filepath|image_path|video_path|file_name|filename|file|image|video",
    "label": "labels|class|class_name|category|target|ground_truth|liveness",
    "is_live": "is_real|is_bonafide|is_genuine",
    "is_attack": "is_spoof|is_fake",
    "subject": "subject_id|subjectid|person|person_id|client|client_id|user|user_id|identity",
    "attack_type": "attacktype|spoof_type|attack_category|pai|pai_species",
    "split": "subset|set|partition|phase|stage|fold",
    "video": "video_id|video_name|clip|clip_id",
}
_TELLING = re.compile(r"subject|person|participant|split|fold\b|train|test|label|spoof|attack|type")


def find(folder: Path, files: Sequence[str]) -> Path | None:
    """The folder's manifest: at its top, or inside a wrapper that holds all the media."""
    found = [file for file in files if posixpath.basename(file).lower() == FILE_NAME]
    for file in sorted(found, key=len):
        wrapper = posixpath.dirname(file)
        if not wrapper or all(media.startswith(f"{wrapper}/") for media in filter(is_media, files)):
            return folder / file
    if found:
        raise InputError(f"{folder} holds {found[0]} and other files. Name the manifest's folder.")
    return None


def read(name: str, file: Path) -> list[Record]:
    """One record for each row, or for each set of rows that share a `video`."""
    records: dict[str, Record] = {}
    videos = defaultdict(list)
    lines: dict[str, int] = {}
    for row in _rows(file):
        record = _record(name, row)
        if lines.setdefault(record.path, row.line) != row.line:
            raise row.error(f"{record.path} is on line {lines[record.path]} too. Keep one.")
        if row["video"]:
            videos[row["video"]].append((record, row))
        else:
            records[record.path] = record
    joined = [_join(video, parts) for video, parts in videos.items()]
    return sorted([*records.values(), *joined], key=lambda record: record.path)


def read_beside(name: str, file: Path, tree: list[Record]) -> list[Record]:
    """A label table's records, with gaps filled from the folders; none if it adds nothing."""
    try:
        listed = read(name, file)
    except InputError as error:
        if not tree:
            raise
        log.warning(f"{error} Until that is corrected, the labels come from the folders alone.")
        return []
    known = {record.path: record for record in tree}
    facts = attrgetter("path", "label", "subject", "attack_type", "split")
    records, adds = [], not tree
    for record in listed:
        if old := known.get(record.frames[0] if record.frames else record.path):
            kind = record.attack_type or ("" if record.is_live else old.attack_type)
            record = replace(record, attack_type=kind, split=record.split or old.split)
            adds |= facts(record) != facts(old)
        records.append(record)
    return records if adds else []


def _rows(file: Path) -> list[Row]:
    """The rows, with one spelling for each name, and paths as the disk spells them."""
    if not (rows := read_rows(file, [SYNONYMS["path"]], known=COLUMNS, numeric=BOX_COLUMNS)):
        raise InputError(f"{file} lists no files.")
    _rename_columns(rows)
    splits = splits_named({row["split"] for row in rows}) | {"": ""}
    for column, key in (("subject", composed), ("video", composed), ("attack_type", folded)):
        usual = usual_spellings((row[column] for row in rows), key)
        for row in rows:
            row.cells[column] = usual[row[column]]
    finder, missing = Finder(file.parent), []
    for row in rows:
        if not row["path"]:
            raise row.error("the path is empty.")
        if row["split"] not in splits:
            raise row.error(f"split is '{row['split']}'; write train, dev or test.")
        path = posixpath.normpath(row["path"].replace("\\", "/"))
        if not (found := finder.find(path)):
            missing.append(row)
        row.cells.update(path=found or path, split=splits[row["split"]])
    if missing:
        log.warning(
            f"{file}: {len(missing)} of {len(rows)} files were not found, such as "
            f"{missing[0]['path']} on line {missing[0].line}. Correct their paths, which start "
            "at the manifest's folder."
        )
    return rows


def _rename_columns(rows: Sequence[Row]) -> None:
    """A synonym stands in for a missing column, if its cells hold what that column would."""
    names = {column_key(name): name for name in sorted({n for row in rows for n in row.cells})}
    for column, synonyms in SYNONYMS.items():
        rivals = {"label", *FLAG_COLUMNS} if column in ("label", *FLAG_COLUMNS) else {column}
        for key in synonyms.split("|"):
            if key in names and rivals.isdisjoint(names) and _holds(column, names[key], rows):
                for row in rows:
                    row.cells[column] = row.cells.pop(names[key], "")
                names[column] = names.pop(key)
    if unread := [names[key] for key in names if key not in COLUMNS and _TELLING.search(key)]:
        log.warning(
            f"{rows[0].file}: no label, subject or split comes from {', '.join(unread)}. To use "
            "such a column, rename it label, subject or split."
        )


def _holds(column: str, name: str, rows: Sequence[Row]) -> bool:
    if column == "video":
        frames = Counter(row[name] for row in rows if row[name] and is_image(row["path"]))
        return frames.total() > len(frames)
    reader = {"label": labels_named, "split": splits_named}.get(column)
    return not reader or bool(reader({row[name] for row in rows}))


def _record(name: str, row: Row) -> Record:
    label, word = _label(row), row["label"].lower()
    attack_type = row["attack_type"] or (word if word in TYPE_WORDS else "")
    return Record(
        dataset=name,
        root=row.file.parent,
        path=row["path"],
        label=label,
        subject=without_zero_decimal(row["subject"]),
        attack_type=attack_type if label == ATTACK else "",
        split=row["split"],
        boxes=(_box(row),),
        extra={column: value for column, value in row.cells.items() if column not in COLUMNS},
    )


def _label(row: Row) -> str:
    word = column_key(row["label"])
    labels = {LABEL_WORDS[word]} if word in LABEL_WORDS else set()
    for column, (if_false, if_true) in FLAG_COLUMNS.items():
        if column in row.cells and (row[column] or not labels):
            labels.add(if_true if row.truth(column) else if_false)
    if len(labels) > 1:
        raise row.error("one column says live and another says attack. Keep one of them.")
    if labels:
        return labels.pop()
    if word in TYPE_WORDS:
        return ATTACK
    if "label" not in row.cells:
        raise row.error("there is no label. Add a column called label, is_live or is_attack.")
    if without_zero_decimal(word) in TRUTH:
        raise row.error(
            f"label '{row['label']}' is ambiguous: datasets disagree on whether 1 is live. "
            "Say which by renaming the column to is_live (1 is live) or is_attack (1 is attack)."
        )
    raise row.error(f"label is '{row['label']}'; the label column must say live or attack.")


def _box(row: Row) -> Box | None:
    # Without x and y, width and height describe the picture and not a face.
    if not (row["x"] or row["y"]):
        return None
    x, y, width, height = box = tuple(map(row.number, BOX_COLUMNS))
    if not all(map(math.isfinite, box)) or width < 2 or height < 2:
        raise row.error("the face box must be x, y, width and height in pixels, or left empty.")
    return x, y, width, height


def _join(video: str, parts: list[tuple[Record, Row]]) -> Record:
    parts = natsorted(parts, key=lambda part: part[0].path)
    first, first_row = parts[0]
    if len(parts) == 1 and not is_image(first.path):
        return first
    for record, row in parts:
        if not is_image(record.path):
            raise row.error(f"only images can be joined as the frames of video '{video}'.")
        for column in ("label", "subject", "attack_type", "split"):
            if getattr(record, column) != getattr(first, column):
                raise row.error(
                    f"video '{video}' has another {column} on line {first_row.line}. "
                    "Give each video a name of its own."
                )
    return replace(
        first,
        path=video,
        frames=tuple(record.path for record, _ in parts),
        boxes=tuple(record.boxes[0] for record, _ in parts),
    )
