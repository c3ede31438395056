"""A user's own data, listed in manifest.csv."""

import logging
import math
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from data_modules.catalog.folders import ATTACK_TYPE_WORDS, LABEL_WORDS, SPLIT_WORDS
from data_modules.catalog.records import ATTACK, LIVE, Box, Record
from data_modules.errors import InputError
from data_modules.storage.csv_files import TRUTH, Row, read_rows, without_zero_decimal
from data_modules.storage.files import is_image, is_media
from data_modules.storage.spelling import Finder, composed, folded, usual_spellings

log = logging.getLogger(__name__)

FILE_NAME = "manifest.csv"
BOX_COLUMNS = ("x", "y", "width", "height")
FLAG_COLUMNS = {"is_live": (ATTACK, LIVE), "is_attack": (LIVE, ATTACK)}
COLUMNS = {"path", "label", *FLAG_COLUMNS, "subject", "attack_type", "split", "video", *BOX_COLUMNS}


def find(folder: Path, files: Sequence[str]) -> Path | None:
    """The folder's manifest: at its top, or inside a wrapper that holds all the media."""
    found = [file for file in files if posixpath.basename(file).lower() == FILE_NAME]
    for file in sorted(found, key=len):
        wrapper = posixpath.dirname(file)
        if not wrapper or all(media.startswith(f"{wrapper}/") for media in filter(is_media, files)):
            return folder / file
    if found:
        raise InputError(f"{folder} holds {found[0]} and other files. Name the manifest's folder.")
    for file in files:
        if file.lower().startswith("manifest."):  # Such as manifest.xlsx or manifest.csv.txt.
            log.warning(f"{folder / file} is not read. Save it as {FILE_NAME}.")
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
    if not lines:
        raise InputError(f"{file} lists no files.")
    joined = [_join(video, parts) for video, parts in videos.items()]
    return sorted([*records.values(), *joined], key=lambda record: record.path)


def _rows(file: Path) -> list[Row]:
    """The rows, with one spelling for each name, and paths as the disk spells them."""
    rows = read_rows(file, required=["path"], known=COLUMNS, numeric=BOX_COLUMNS)
    for column, key in (("subject", composed), ("video", composed), ("attack_type", folded)):
        usual = usual_spellings((row[column] for row in rows), key)
        for row in rows:
            row.cells[column] = usual[row[column]]
    finder, missing = Finder(file.parent), []
    for row in rows:
        if not row["path"]:
            raise row.error("the path is empty.")
        path = posixpath.normpath(row["path"].replace("\\", "/"))
        if not (found := finder.find(path)):
            missing.append(row)
        row.cells["path"] = found or path
    if missing:
        log.warning(
            f"{file}: {len(missing)} of {len(rows)} files were not found, such as "
            f"{missing[0]['path']} on line {missing[0].line}. Paths start at the manifest's folder."
        )
    return rows


def _record(name: str, row: Row) -> Record:
    split = SPLIT_WORDS.get(row["split"].lower(), "")
    if row["split"] and not split:
        raise row.error(f"split is '{row['split']}'; write train, dev or test.")
    label, word = _label(row), row["label"].lower()
    attack_type = row["attack_type"] or (word if word in ATTACK_TYPE_WORDS else "")
    return Record(
        dataset=name,
        root=row.file.parent,
        path=row["path"],
        label=label,
        subject=without_zero_decimal(row["subject"]),
        attack_type=attack_type if label == ATTACK else "",
        split=split,
        boxes=(_box(row),),
        extra={column: value for column, value in row.cells.items() if column not in COLUMNS},
    )


def _label(row: Row) -> str:
    word = row["label"].lower()
    labels = {LABEL_WORDS[word]} if word in LABEL_WORDS else set()
    for column, (if_false, if_true) in FLAG_COLUMNS.items():
        if column in row.cells and (row[column] or not labels):
            labels.add(if_true if row.truth(column) else if_false)
    if len(labels) > 1:
        raise row.error("one column says live and another says attack. Keep one of them.")
    if labels:
        return labels.pop()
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
