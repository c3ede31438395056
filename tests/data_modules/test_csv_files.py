import csv
import io

import pytest

from data_modules.errors import InputError
from data_modules.storage.csv_files import format_rows, read_rows
from data_modules.storage.files import read_text


def read(tmp_path, content, required=("path", "score")):
    (file := tmp_path / "table.csv").write_bytes(content)
    return read_rows(file, required, known=required, numeric=["score"])


@pytest.mark.parametrize(
    "text",
    [
        "path,score\né.png,-0.5\n",
        "\ufeffPath,SCORE\r\n\r\né.png,-0.5\r\n,\r\n",
        "sep=;\npath;score;\né.png;-0,5;\n",
        "My scores, final\n\nscore\tpath\n−0.5\t é.png \n",
        'path,"camera\r\nmodel",score\r\né.png,,-0.5\r\n',
        'path, score\r"é.png", "-0,5"',
        "path   score \r\n é.png  -0.5\r\n",
        'The score of each\npath score\n"é.png" -0.5\n',
        '#TYPE System.Object\r\n"path","score"\r\n"é.png","-0.5"\r\n',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (row,) = read(tmp_path, text.encode())
    assert (row["path"], row.number("score")) == ("é.png", -0.5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"path,score\na,0,5\n", "line 2: 3 cells"),
        (b"path,score\na\n", "line 2: 1 cells"),
        (b'path,score\na,"1,234"\n', "ambiguous"),
        (b"path;score\na;1.234\nb;0,5\n", "line 2: score '1.234' is ambiguous"),
        (b"path\tscore\na\t0.5\nb\t1,234\n", "line 3: score '1,234' is ambiguous"),
        (b"path,score\na,high\n", "not a number"),
        (b"path,score,Score\n", "two columns"),
        (b"name,value\n", "header row"),
        (b'path,score\n"a,1\nb,2\n', "quotes"),
        ("path,score\né,1\n".encode("utf-16-le"), "Save it as UTF-8"),
        (b"PK\x03\x04\x14\0\x06\0", r"Excel workbook \(.xlsx"),
        (b"path score note\na 0.5\n", "line 2: 2 cells"),
    ],
)
def test_a_broken_or_ambiguous_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        [row.number("score") for row in read(tmp_path, content)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    ["", "é\n", "name: Zoë\n", "root: /João/ÅÄÖ\n", "0;5€\r\n", "a,b\n" * 9000 + "O’Brien,Søren"],  # noqa: RUF001
    ids=range(6),
)
def test_short_and_long_text_is_decoded_rightly(tmp_path, text, encoding):
    (file := tmp_path / "text").write_bytes(text.encode(encoding))
    assert read_text(file) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["name: −0.5\n", "顔/민준.png,Łukasz\n", "Jose\u0301 😀\n"])
def test_any_script_is_decoded_rightly(tmp_path, text, encoding):
    (file := tmp_path / "text").write_bytes(text.encode(encoding))
    assert read_text(file) == text


def test_a_flag_may_be_saved_with_either_decimal_mark(tmp_path):
    rows = read(tmp_path, b"flag;note\n1,0;a\n0,0;b\n1.0;c\n0;d\n", ["flag", "note"])
    assert [row.truth("flag") for row in rows] == [True, False, True, False]


def test_text_is_never_a_formula_and_reads_back_unchanged(tmp_path):
    texts = ["=1+1", "@home", "-x", "+1+1", "'=already", "'plain", 'a,"b"\nc', "-1.5"]
    written = format_rows(
        ["=note", "path", "score"], [{"=note": t, "path": "=a", "score": -1.0} for t in texts]
    )
    cells = {cell for row in csv.reader(io.StringIO(written)) for cell in row}
    assert {cell for cell in cells if cell[0] in "=@+-"} == {"-1.0", "-1.5"}
    rows = read(tmp_path, written.encode())
    assert [row["=note"] for row in rows] == texts
    assert rows[0]["path"] == "=a"
    assert "./=a" in cells
