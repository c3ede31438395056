"""CSV as people save it, and CSV that a spreadsheet will not run as formulas."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from data_modules.errors import InputError
from data_modules.storage.files import read_text

PATH_COLUMNS = ("path", "test_label")
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

_FORMULA = re.compile(r"'*[=+\-@\s]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|-inf", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}")
_HEADER_LINES = 30


@dataclass(frozen=True, slots=True)
class Row:
    """One row's cells by column, able to say where it came from."""

    cells: dict[str, str]
    file: Path
    line: int
    decimal_marks: set[str]
    """Those that the file is seen to use."""

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.file}, line {self.line}: {problem}")

    def number(self, column: str) -> float:
        text = self[column]
        if (match := _MAYBE_THOUSANDS.fullmatch(text)) and {match[1]} != self.decimal_marks:
            raise self.error(
                f"{column} '{text}' is ambiguous. Write numbers with one kind of decimal mark, "
                "and nothing between the thousands."
            )
        try:
            return float(text.replace(",", ".").replace("−", "-"))
        except ValueError:
            raise self.error(f"{column} '{text}' is not a number.") from None

    def truth(self, column: str) -> bool:
        value = TRUTH.get(without_zero_decimal(self[column].lower()))
        if value is None:
            raise self.error(f"{column} is '{self[column]}'; write True or False.")
        return value


def read_rows(
    file: Path, required: Sequence[str], known: Collection[str], numeric: Collection[str] = ()
) -> list[Row]:
    """Read the rows below the header that has the `required` columns.

    A required "path|file" is met by either name. `known` columns match in any letter case; the
    others keep their names. The `numeric` ones show whether 1,234 is a fraction.
    """
    lines = io.StringIO(read_text(file), newline="").readlines()
    try:
        skipped, delimiter, header = _find_header(file, lines, required, known)
        # Between spaces an empty cell cannot be seen, so later ones would change columns.
        filled = {*header} - {""} if delimiter == " " else required
        rows = dict(_cells(file, [""] * skipped + lines[skipped:], delimiter, header, filled))
    except csv.Error as error:
        raise InputError(f"{file} is not valid CSV ({error}). Check its quotes.") from None
    numbers = (cells.get(column, "") for cells in rows.values() for column in numeric)
    marks = _decimal_marks(numbers) or {"," if delimiter == ";" else "."}
    return [Row(cells, file, line, marks) for line, cells in rows.items()]


def _find_header(
    file: Path, lines: Sequence[str], required: Sequence[str], known: Collection[str]
) -> tuple[int, str, list[str]]:
    """The header's last line, its delimiter and its names, of which one may hold a line break."""
    candidates = []
    for delimiter, start in product(",;\t| ", range(min(len(lines), _HEADER_LINES))):
        reader = csv.reader(lines[start:_HEADER_LINES], delimiter=delimiter, skipinitialspace=True)
        header = [_column_name(cell, known) for cell in next(reader)]
        if all({*names.split("|")} & {*map(column_key, header)} for names in required):
            candidates.append((start + reader.line_num, delimiter, header))
    if not candidates:
        wanted = ", ".join(names.split("|")[0] for names in required)
        raise InputError(f"{file} needs a header row with the columns {wanted}.")
    # A title above the header may hold a column's name too.
    end, delimiter, header = max(candidates, key=lambda c: (c[1] != " ", len({*c[2]} & {*known})))
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{file} has two columns named '{min(repeated)}'. Keep one.")
    return end, delimiter, header


def _cells(
    file: Path, lines: Sequence[str], delimiter: str, header: Sequence[str], filled: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not empty, with the number of its last line."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    needed = max((i + 1 for i, name in enumerate(header) if name in filled), default=1)
    for cells in reader:
        values, line = list(map(str.strip, cells)), reader.line_num
        if not any(values):
            continue
        if len(values) < needed or any(values[len(header) :]):
            raise InputError(
                f"{file}, line {line}: {len(values)} cells under a header of {len(header)}."
            )
        yield line, {c: _unescape(v, c) for c, v in zip(header, values, strict=False) if c}


def _decimal_marks(numbers: Iterable[str]) -> set[str]:
    certain = "".join(text for text in numbers if not _MAYBE_THOUSANDS.fullmatch(text))
    return {mark for mark in ".," if mark in certain}


def without_zero_decimal(text: str) -> str:
    """pandas writes 12 as 12.0, or 12,0, once a column has an empty cell."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", text)


def column_key(name: str) -> str:
    """A column's name, whatever its letter case and spacing."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _column_name(cell: str, known: Collection[str]) -> str:
    return column_key(cell) if column_key(cell) in known else _unescape(cell.strip())


def _guard(column: str) -> str:
    """What goes before text that starts like a formula. A path must still lead to its file."""
    return "./" if column in PATH_COLUMNS else "'"


def _unescape(cell: str, column: str = "") -> str:
    bare = cell.removeprefix(_guard(column))
    return bare if _FORMULA.match(bare) else cell


def _escape(value: object, column: str = "") -> object:
    if not isinstance(value, str) or not _FORMULA.match(value) or _NUMBER.fullmatch(value):
        return value
    return _guard(column) + value


def format_rows(
    columns: Sequence[str], rows: Iterable[Mapping[str, object]], header: bool = True
) -> str:
    """CSV text. Text that starts like a formula gets a guard, which `read_rows` removes."""
    lines = [[_escape(row.get(name, ""), name) for name in columns] for row in rows]
    return "".join(map(_line, [list(map(_escape, columns))] * header + lines))


def _line(cells: Sequence[object]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)  # Only with its default ending does it quote a lone CR.
    return text.getvalue().removesuffix("\r\n") + "\n"
