import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

import yaml

from data_modules.catalog.records import SPLITS
from data_modules.errors import InputError
from data_modules.storage.csv_files import format_rows
from data_modules.storage.files import owned
from lightning_fas.cli import command_parser, parse_with_passthrough
from lightning_fas.protocols.grid import GRID_KEYS, Grid, load_grid
from lightning_fas.protocols.jobs import collect, run_job, spread
from lightning_fas.protocols.runner import Outcome, Runner, count_videos
from lightning_fas.protocols.table import write_tables
from lightning_fas.reporting.report import ensure_report
from lightning_fas.runs.identity import OBSERVE
from lightning_fas.tracking.charts import WandbSettings, mirror_tables
from lightning_fas.training.trainers import is_main_process
from lightning_fas.training.workspace import Workspace

log = logging.getLogger(__name__)


def main(args: list[str]) -> int:
    options, passed = parse_with_passthrough(_parser(), args)
    flags = {key: value for key in GRID_KEYS if (value := getattr(options, key)) is not None}
    flags |= {OBSERVE: True} if options.observe_target else {}
    grid = load_grid(options.config, flags, passed)
    _check(options, grid)
    if options.dry_run:
        print(format_rows(("cell", *SPLITS), count_videos(grid)), end="")
        log.info(_numbering(grid))
        return 0
    workspace = Workspace((options.run_dir or Path("runs", f"protocol-{grid.name}")).expanduser())
    runs = grid.runs(workspace.folder)
    if options.cell is not None:
        cell = [run for run in runs if run.cell is grid.cells[options.cell]]
        own = run_job(cell, workspace, options.restart)
    elif options.parallel > 1:
        own = spread(runs, workspace, options.parallel, options.restart)
    else:
        own = Runner(runs, workspace, options.restart).run()
    if not is_main_process():
        return 0  # A launcher would answer a failure by ending the rank that writes the table.
    by_folder = {outcome.run.config.run_dir: outcome for outcome in own}
    outcomes = [by_folder.get(run.config.run_dir) or Outcome(run) for run in runs]
    _conclude(outcomes, workspace, options.baseline)
    if failed := sum(bool(outcome.error) for outcome in own):
        log.error(f"{failed} of {len(own)} runs failed. The same command tries them again.")
    return int(failed > 0)


def _parser() -> ArgumentParser:
    parser = command_parser("protocol")
    parser.epilog = "--data.*, --model.* and --trainer.* apply to every run; see fit --help."
    parser.add_argument("-c", "--config", action="append", default=[], help="a grid, or an overlay")
    for key in GRID_KEYS:
        parser.add_argument(f"--{key}", type=_yaml, help=f"replaces the grid's {key}")
    parser.add_argument("--run_dir", type=Path, help="default: runs/protocol-NAME")
    parser.add_argument("--baseline", help="a recipe to compare the others with, pair by pair")
    parser.add_argument(
        f"--{OBSERVE}",
        action="store_true",
        help="also report best epoch and last ten",
    )
    parser.add_argument("--dry_run", action="store_true", help="print each cell's video counts")
    parser.add_argument("--restart", action="store_true", help="redo the runs that differ")
    split = parser.add_mutually_exclusive_group()
    split.add_argument(
        "--parallel", type=int, default=1, metavar="N", help="run N cells at a time, a GPU each"
    )
    split.add_argument(
        "--cell", type=int, metavar="N", help="run one cell, counted from 0 as --dry_run lists them"
    )
    return parser


def _check(options: Namespace, grid: Grid) -> None:
    if options.baseline and options.baseline not in grid.names:
        raise InputError(f"--baseline must be one of {', '.join(grid.names)}.")
    if options.parallel < 1:
        raise InputError("--parallel must be at least 1.")
    if options.cell not in (None, *range(len(grid.cells))):
        raise InputError(f"There is no cell {options.cell}. {_numbering(grid)}")


def _numbering(grid: Grid) -> str:
    names = ", ".join(f"{number} is {cell.name}" for number, cell in enumerate(grid.cells))
    return f"--cell takes 0 to {len(grid.cells) - 1}: {names}."


def _conclude(outcomes: Sequence[Outcome], workspace: Workspace, baseline: str | None) -> None:
    """Write the table, unless cells are left to other jobs; the last of them then writes it."""
    folder = workspace.folder
    with owned(folder):
        if unfinished := collect(outcomes, workspace):
            log.info(f"The table waits for these cells: {', '.join(unfinished)}.")
            return
        if all(outcome.error for outcome in outcomes) and (folder / "table.csv").exists():
            raise InputError(f"Every run failed. The earlier table in {folder} is unchanged.")
        tables = write_tables([outcome.entry(folder) for outcome in outcomes], folder, baseline)
        shown = [*tables["table"], *tables.get("differences", ())]
        print("\n".join(table.markdown() for table in shown), end="", flush=True)
        settings = outcomes[0].run.config.settings
        if any(each.fresh for each in outcomes) and settings["trainer"]["logger"] is not False:
            mirror_tables(tables, WandbSettings(**settings["wandb"]), folder)
        workspace.remove_unused_stages()
        if report := ensure_report(folder):
            log.info(f"The report is {report}.")
    log.info(f"The table is in {folder}.")


def _yaml(text: str) -> object:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(text) from error
