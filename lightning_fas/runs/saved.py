"""A finished run or grid, read back from its folder. Nothing here imports torch."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from data_modules.catalog.records import DEV, TEST
from data_modules.errors import InputError
from data_modules.progress import noun_for
from lightning_fas.evaluation.metrics import summarise
from lightning_fas.evaluation.score_files import ScoreFile, read_scores
from lightning_fas.evaluation.summary import RATES, to_json
from lightning_fas.evaluation.tables import Table
from lightning_fas.runs.folder import DEV_SCORES, RESULT, TEST_SCORES, RunFolder

RUNS = "runs.json"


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
    def noun(self) -> str:
        """What one of the scored files is called."""
        return noun_for(self.scored.column("test_label"))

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
    group: str
    sources: list[str]
    target: str
    runs: list[SavedRun] = field(default_factory=list)
    """The seeds that finished."""
    failures: dict[int, str] = field(default_factory=dict)
    """What stopped each other seed."""


@dataclass(frozen=True)
class SavedGrid:
    folder: Path
    cells: list[SavedCell]
    baseline: str | None
    tables: list[Table]
    """Those that release 0.1.0 stored, if today's rule gives the same figures."""

    @property
    def runs(self) -> list[SavedRun]:
        return [run for cell in self.cells for run in cell.runs]

    @property
    def recipes(self) -> list[str]:
        return list(dict.fromkeys(cell.recipe for cell in self.cells))

    @property
    def cell_names(self) -> list[str]:
        return list(dict.fromkeys(cell.name for cell in self.cells))


def current_figures(folder: Path, result: dict[str, Any]) -> dict[str, Any]:
    """`result` with its figures by today's rule, at its own threshold. Nothing is written.

    Release 0.1.0 left unscored videos out of its rates, so those are worked out again from the
    score files. Base models have no such files, and keep only the figures that still hold.
    """
    if "scored_only" in result:
        return result
    run = SavedRun(folder, result)
    dev = run.files[DEV].scores
    test = (run.scored if result["scored_videos"] else ScoreFile([])).scores
    figures = json.loads(to_json(summarise(dev, test, run.threshold)))
    known = [key for key in RATES if figures[key] is not None]
    valid = [key for key in known if (dev if key == "dev_eer" else test).scored.all()]
    bases = {
        name: {key: (figures | old)[key] if key in valid else None for key in RATES}
        | {"threshold": old["threshold"], "scored_only": old}
        for name, old in result.get("base_models", {}).items()
    }
    return result | figures | ({"base_models": bases} if bases else {})


def read_folder(folder: Path) -> SavedRun | SavedGrid:
    if listing := RunFolder(folder).read(RUNS):
        return read_grid(folder, listing)
    if result := RunFolder(folder).read(RESULT):
        if "scored_split" not in result:
            raise InputError(f"{folder / RESULT} was not written by fit, test or validate.")
        return SavedRun(folder, current_figures(folder, result))
    raise InputError(
        f"{folder} holds neither a run's {RESULT} nor a grid's {RUNS}. Name the --run_dir of a "
        "finished fit, test or protocol; if that was stopped, run it again first."
    )


def read_grid(folder: Path, listing: dict[str, Any]) -> SavedGrid:
    """The grid that `listing`, the content of runs.json, describes."""
    tables = [Table(**table) for table in listing.get("tables", [])]
    listing = _with_groups_and_baseline(listing, *tables) if tables else listing
    cells: dict[tuple[str, str], SavedCell] = {}
    for entry in listing["runs"]:
        key, place = (entry["recipe"], entry["cell"]), folder / entry["folder"]
        new = SavedCell(*key, entry["group"], entry.get("sources", []), entry.get("target", ""))
        cell = cells.setdefault(key, new)
        if not entry["error"] and (result := RunFolder(place).read(RESULT)):
            cell.runs.append(SavedRun(place, current_figures(place, result)))
            if result["unscored_live"] or result["unscored_attack"]:
                tables = []
        else:
            cell.failures[entry["seed"]] = entry["error"] or f"{entry['folder']} holds no {RESULT}."
    return SavedGrid(folder, list(cells.values()), listing["baseline"], tables)


def _with_groups_and_baseline(
    listing: dict[str, Any], main: Table, *paired: Table
) -> dict[str, Any]:
    """Release 0.1.0 named these only in its tables. The folds of its grids are called GROUP_N."""
    groups = {row[1] for row in main.rows} - {entry["cell"] for entry in listing["runs"]}
    stems = ((entry, entry["cell"].rpartition("_")[0]) for entry in listing["runs"])
    runs = [entry | {"group": stem if stem in groups else ""} for entry, stem in stems]
    baselines = (row[0].rpartition(" − ")[2] for table in paired for row in table.rows)
    return {"runs": runs, "baseline": next(baselines, None)}
