"""A grid's cells as separate processes, which share nothing but its folder."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from itertools import zip_longest
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import torch

from data_modules.cores import share, usable_cores
from data_modules.devices import VISIBLE
from data_modules.environment import environment_variable
from data_modules.errors import InputError
from data_modules.storage.files import write_text
from lightning_fas import console
from lightning_fas.protocols.grid import Run
from lightning_fas.protocols.rows import grouped
from lightning_fas.protocols.runner import FAILURE, Outcome, Runner
from lightning_fas.runs.folder import RESULT
from lightning_fas.training.experiment import Experiment
from lightning_fas.training.trainers import is_main_process, uses_cuda
from lightning_fas.training.workspace import Workspace

log = logging.getLogger(__name__)

PROCESSES = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.


def run_job(
    runs: Sequence[Run], workspace: Workspace, replace: bool, estimate: bool = True
) -> list[Outcome]:
    """Run a part of a grid, and leave its failures on disk for whoever writes the table."""
    outcomes = Runner(runs, workspace, replace).run(estimate)
    for outcome in outcomes if is_main_process() else ():
        if outcome.error:
            write_text(outcome.run.config.run_dir / FAILURE, outcome.error)
    return outcomes


def collect(outcomes: Sequence[Outcome], workspace: Workspace) -> list[str]:
    """Fill in the pending outcomes from what other jobs left. Returns the unfinished cells."""
    for outcome in outcomes:
        folder = outcome.run.config.run_dir
        if outcome.pending and (folder / FAILURE).exists():
            outcome.error = (folder / FAILURE).read_text(encoding="utf-8")
        elif outcome.pending and (folder / RESULT).exists():
            outcome.result = Experiment(outcome.run.config, workspace, replace=True).stored_result()
    return list(dict.fromkeys(outcome.run.cell.name for outcome in outcomes if outcome.pending))


def spread(runs: Sequence[Run], workspace: Workspace, count: int, replace: bool) -> list[Outcome]:
    """Plan and prepare here, and then run `count` cells at a time, each on a device of its own."""
    gpus, runner = _gpus(runs, count), Runner(runs, workspace, replace)
    if any(gpus):
        _plan_apart(runs, workspace, replace, gpus[0])
    runner.plan(estimate=not any(gpus))
    todo = [outcome for outcome in runner.outcomes if outcome.pending]
    cells = grouped((outcome.run for outcome in todo), lambda run: run.cell.name)
    _run_cells(_distinct_models_first(cells), workspace, gpus)
    if unfinished := collect(todo, workspace):
        raise InputError(
            f"These cells did not finish: {', '.join(unfinished)}. The same command continues them."
        )
    for outcome in todo:
        outcome.fresh = outcome.result is not None
    return runner.outcomes


def _gpus(runs: Sequence[Run], count: int) -> list[str]:
    """What each process sees as $CUDA_VISIBLE_DEVICES."""
    trainers = [run.config.settings["trainer"] for run in runs]
    if any((str(trainer["devices"]), trainer["num_nodes"]) != ("1", 1) for trainer in trainers):
        raise InputError("--parallel gives each cell one device. Leave --trainer.devices at 1.")
    if not any(uses_cuda(trainer["accelerator"]) for trainer in trainers):
        return [""] * count
    if count > (found := torch.cuda.device_count()):
        raise InputError(f"--parallel {count} needs as many GPUs, and {found} are visible.")
    visible = os.environ.get(VISIBLE)
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


def _plan_apart(runs: Sequence[Run], workspace: Workspace, replace: bool, gpu: str) -> None:
    """The estimate times steps on a GPU, and a process holds a GPU that it has used until it ends.

    In exclusive mode, that would lock the first cell out.
    """
    arguments = (runs, workspace.folder, workspace.started, replace)
    process = _started(PROCESSES.Process(None, _planning_process, "The estimate", arguments), gpu)
    try:
        process.join()
    finally:
        process.terminate()
        process.join()
    if process.exitcode:
        _log_end(process)
        raise SystemExit(1)


def _distinct_models_first(cells: Sequence[list[Run]]) -> list[list[Run]]:
    """Cells with the same sources share a training, so one would wait for the other."""
    by_sources = grouped(cells, lambda runs: tuple(runs[0].cell.sources))
    return [runs for turn in zip_longest(*by_sources) for runs in turn if runs]


def _run_cells(cells: list[list[Run]], workspace: Workspace, gpus: Sequence[str]) -> None:
    """After a cell's process has failed as a whole, as on a full disk, no other is started."""
    running: dict[int, BaseProcess] = {}
    try:
        while cells or running:
            for slot in sorted(set(range(len(gpus))) - set(running))[: len(cells)]:
                running[slot] = _start(cells.pop(0), workspace, gpus, slot)
            ended = wait([process.sentinel for process in running.values()])
            for slot in [slot for slot, process in running.items() if process.sentinel in ended]:
                (process := running.pop(slot)).join()
                _log_end(process)
                cells = [] if process.exitcode else cells
    finally:
        for process in running.values():
            process.terminate()
        for process in running.values():
            process.join()


def _start(runs: list[Run], workspace: Workspace, gpus: Sequence[str], slot: int) -> BaseProcess:
    name, gpu = runs[0].cell.name, gpus[slot]
    log.info(f"{name} starts{f' on GPU {gpu}' if gpu else ' on the CPU'}.")
    arguments = (runs, workspace.folder, workspace.started, slot, len(gpus))
    return _started(PROCESSES.Process(None, _cell_process, name, arguments), gpu)


def _started(process: BaseProcess, gpu: str) -> BaseProcess:
    """CUDA reads the variable once, which in the new process may be during an import."""
    with environment_variable(VISIBLE, gpu):
        process.start()
    return process


def _log_end(process: BaseProcess) -> None:
    if (process.exitcode or 0) < 0:
        log.warning(f"{process.name} was killed. If memory ran out, lower --parallel.")
    else:
        log.info(f"{process.name} has {'stopped' if process.exitcode else 'ended'}.")


def _cell_process(runs: list[Run], folder: Path, started: float, slot: int, slots: int) -> None:
    share.index, share.count = slot, slots
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(usable_cores())
    logging.disable(logging.INFO)

    def command() -> None:
        # The parent has refused any run that must not be replaced.
        run_job(runs, Workspace(folder, started), replace=True, estimate=False)

    _run_as_child(command)


def _planning_process(runs: list[Run], folder: Path, started: float, replace: bool) -> None:
    def command() -> None:
        for handler in logging.getLogger("lightning_fas").handlers:  # The parent warns as well.
            handler.addFilter(lambda record: record.levelno != logging.WARNING)
        Runner(runs, Workspace(folder, started), replace).plan()

    _run_as_child(command)


def _run_as_child(command: Callable[[], None]) -> None:
    multiprocessing.set_start_method(None, force=True)  # Loader workers start as they always do.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    raise SystemExit(console.run(command))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
