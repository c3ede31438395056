"""What must hold of the readers and the splits for any data, tried on seeded random data."""

import csv
import io
import random
from dataclasses import replace
from pathlib import Path

import pytest

from data_modules.catalog import manifests as manifest
from data_modules.catalog.records import LABELS, SPLITS, Dataset, Record
from data_modules.catalog.splits import has_subjects, labels_of, make_splits
from data_modules.errors import InputError
from data_modules.storage.csv_files import format_rows, read_rows

AWKWARD = "=+-@'\",;|\t\r\n \\$%<é顔1.a"


@pytest.fixture(params=range(40))
def chance(request):
    return random.Random(request.param)


def text(chance):
    return "".join(chance.choices(AWKWARD, k=chance.randint(0, 5))).rstrip()


def is_formula(cell):
    try:
        float(cell)
    except ValueError:
        return cell.lstrip().startswith(tuple("=+-@"))
    return False


def test_any_text_is_no_formula_and_reads_back_unchanged(chance, tmp_path):
    columns = ["path", "note", f"{text(chance)}x"]
    rows = [{column: text(chance) for column in columns} for _ in range(50)]
    rows = [row | {"path": f"{row['path']}a.jpg"} for row in rows]
    written = format_rows(columns, rows)
    cells = [cell for row in csv.reader(io.StringIO(written, newline="")) for cell in row]
    assert len(cells) == 51 * 3 and not any(map(is_formula, cells))
    (file := tmp_path / "table.csv").write_bytes(written.encode())
    assert [row.cells for row in read_rows(file, ["path"], known=[])] == rows


def save_anyhow(chance, rows):
    """The table as some spreadsheet might save it."""
    delimiter, mark = chance.choice(",;\t"), chance.choice(".,")
    columns = chance.sample(list(rows[0]), len(rows[0]))
    lines = [[chance.choice([str, str.upper, str.title])(column) for column in columns]]
    for row in chance.sample(rows, len(rows)):
        row = row | {"x": str(row["x"]).replace(".", mark), "label": row["label"].title()}
        row["path"] = row["path"].replace("/", chance.choice("/\\"))
        lines += [[row[column] for column in columns], *[[""] * len(columns)] * chance.randrange(2)]
    stream = io.StringIO()
    stream.write(chance.choice(["", "\ufeff"]) + chance.choice(["", "Study 2, final\n\n"]))
    quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    ending = chance.choice(["\n", "\r\n", "\r"])
    csv.writer(stream, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(lines)
    return stream.getvalue().encode()


def manifest_rows(chance):
    return [
        {
            "path": f"Zoë, {chance.randrange(3)}/{n:02}.mp4",
            "label": chance.choice(LABELS),
            "subject": chance.choice(["007", "7", "Ana; B", 'the "boss"']),
            "split": chance.choice([*SPLITS, ""]),
            "x": chance.randrange(1, 9999) / 8 if n else 0.5,
            **dict.fromkeys(("y", "width", "height"), 50),
        }
        for n in range(chance.randint(1, 30))
    ]


def test_a_manifest_reads_the_same_however_it_is_saved(chance, tmp_path):
    rows = manifest_rows(chance)
    (file := tmp_path / "manifest.csv").write_bytes(save_anyhow(chance, rows))
    read = [(r.path, r.label, r.subject, r.split, *r.boxes[0]) for r in manifest.read("own", file)]
    assert read == sorted(tuple(row.values()) for row in rows)


def test_a_damaged_manifest_gives_records_or_a_message_that_names_it(chance, tmp_path):
    content, file = bytearray(save_anyhow(chance, manifest_rows(chance))), tmp_path / "own.csv"
    for _ in range(10):
        content[chance.randrange(len(content))] = chance.choice(b'\0\r\n",;.-/')
        file.write_bytes(content)
        try:
            assert labels_of(manifest.read("own", file)) <= set(LABELS)
        except InputError as error:
            assert "own.csv" in str(error)


def random_dataset(chance, name):
    """Videos or stills, with or without subjects and official splits."""
    suffix, named = chance.choice([".mp4", ".jpg"]), name == "own" or chance.random() < 0.7
    marks = chance.choice([[""], ["train", "test"], ["train", "dev", "test"]])
    records = [
        Record(name, Path(), f"{s}/{label}{n}{suffix}", label, str(s) * named, "", split)
        for s in range(chance.randint(12, 30))
        for split in [marks[s % len(marks)]]
        for label in (LABELS if s < 12 else chance.sample(LABELS, chance.randint(1, 2)))
        for n in range(chance.randint(1, 3))
    ]
    return Dataset(name, Path(), records, benchmark=name != "own" and chance.random() < 0.5)


def names(splits):
    return {name: sorted(map(str, records)) for name, records in splits.by_name().items()}


def test_splits_share_no_video_or_subject_and_lose_none(chance):
    own, other = random_dataset(chance, "own"), random_dataset(chance, "other")
    splits = make_splits([own, other], own, seed=chance.randrange(99), train_on_test=True)
    sides = splits.by_name().values()
    placed = sorted(str(record) for side in sides for record in side)
    assert placed == sorted(map(str, [*own.records, *other.records]))
    people = [{(r.dataset, r.subject) for r in side if r.subject} for side in sides]
    assert sum(map(len, people)) == len(set.union(*people))
    assert labels_of(splits.train) == labels_of(splits.dev) == set(LABELS)
    assert splits.rule["subject_disjoint"] == has_subjects(other.records)


def test_train_and_dev_depend_on_neither_the_target_nor_the_order_of_rows(chance):
    source, target = random_dataset(chance, "source"), random_dataset(chance, "target")
    shuffled = replace(source, records=chance.sample(source.records, len(source.records)))
    alone = names(make_splits([shuffled], None))
    assert names(make_splits([source], target)) | {"test": []} == alone
