"""A finished run or grid, read back from its folder. Nothing here imports torch."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from data_modules.catalog.records import DEV, TEST
from data_modules.errors import InputError
from data_modules.storage.csv_files import Row, read_rows
from lightning_fas.evaluation.score_files import ScoreFile, read_scores
from lightning_fas.evaluation.tables import Table
from lightning_fas.runs.folder import DEV_SCORES, RESULT, TEST_SCORES, RunFolder

RUNS, TABLE = "runs.json", "table.csv"


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    result: dict[str, Any]

    @property
    def threshold(self) -> float:
        return self.result["threshold"]

    @property
    def split(self) -> str:
        """The split that the report is about: the target if one was scored, and otherwise dev."""
        return self.result["scored_split"] if self.result["scored_videos"] else DEV

    @cached_property
    def scored(self) -> ScoreFile:
        return read_scores(self.folder / (TEST_SCORES if self.split == TEST else DEV_SCORES))

    @cached_property
    def files(self) -> dict[str, ScoreFile]:
        """By split, the one that the report is about first."""
        if self.split == DEV:
            return {DEV: self.scored}
        return {TEST: self.scored, DEV: read_scores(self.folder / DEV_SCORES)}

    def title(self, split: str) -> str:
        return f"Target: {self.result['target']}" if split == TEST else "Dev set of the sources"


@dataclass
class SavedCell:
    """One recipe on one cell of a grid."""

    recipe: str
    name: str
    row: Row
    """Its line of table.csv."""
    runs: list[SavedRun] = field(default_factory=list)
    """The seeds that finished."""
    failures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SavedGrid:
    folder: Path
    tables: list[Table]
    cells: list[SavedCell]

    @property
    def runs(self) -> list[SavedRun]:
        return [run for cell in self.cells for run in cell.runs]

    @property
    def recipes(self) -> list[str]:
        return list(dict.fromkeys(cell.recipe for cell in self.cells))

    @property
    def cell_names(self) -> list[str]:
        return list(dict.fromkeys(cell.name for cell in self.cells))


def read_folder(folder: Path) -> SavedRun | SavedGrid:
    if listing := RunFolder(folder).read(RUNS):
        return _read_grid(folder, listing)
    if result := RunFolder(folder).read(RESULT):
        if "scored_split" not in result:
            raise InputError(f"{folder / RESULT} was not written by fit, test or validate.")
        return SavedRun(folder, result)
    raise InputError(
        f"{folder} holds neither a run's {RESULT} nor a grid's {RUNS}. Name the --run_dir of a "
        "finished fit, test or protocol; if that was stopped, run it again first."
    )


def _read_grid(folder: Path, listing: dict[str, Any]) -> SavedGrid:
    rows = read_rows(folder / TABLE, required=("recipe", "cell"), known=())
    cells = {(r["recipe"], r["cell"]): SavedCell(r["recipe"], r["cell"], r) for r in rows}
    for entry in listing["runs"]:
        if not (cell := cells.get((entry["recipe"], entry["cell"]))):
            raise InputError(f"{folder / TABLE} does not match {RUNS}. Run protocol again.")
        place = folder / entry["folder"]
        if not entry["error"] and (result := RunFolder(place).read(RESULT)):
            cell.runs.append(SavedRun(place, result))
        else:
            problem = entry["error"] or f"{entry['folder']} holds no {RESULT}."
            cell.failures.append(f"Seed {entry['seed']} failed: {problem}")
    tables = [Table(**table) for table in listing["tables"]]
    return SavedGrid(folder, tables, list(cells.values()))
