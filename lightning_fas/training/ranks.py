"""Keeping the ranks in step outside a Trainer, and ending them all when one fails.

The main rank alone reads and writes the run folder, and tells the others what it found. They wait
for it over Gloo without a time limit, which is safe because a pulse notices a rank that is gone.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from subprocess import Popen, TimeoutExpired
from typing import Any, NoReturn, TypeVar

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import SLURMEnvironment
from torch import distributed

from data_modules.cores import cores_name, share
from data_modules.errors import InputError
from lightning_fas.training.trainers import is_main_process, quiet_lightning, scoring_trainer

log = logging.getLogger(__name__)

T = TypeVar("T")

GRACE = timedelta(seconds=10)
"""How long ranks that stop for the same reason may lag behind each other."""
FOREVER = timedelta(days=365)
BY_HAND = ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK")
LOST = "Another rank has failed or was killed. The same command continues from here."


def _group(timeout: timedelta) -> Any:
    return distributed.new_group(backend="gloo", timeout=timeout)


@dataclass
class _World:
    local_rank: int
    children: list[Popen[bytes]]
    """The ranks that this one started, if no launcher did."""
    talk: Any = field(default_factory=lambda: _group(FOREVER))
    pulse: Any = field(default_factory=lambda: _group(timedelta(minutes=30)))
    failures: Any = field(default_factory=lambda: _group(GRACE))
    shared_error: BaseException | None = None
    """The latest error that every rank raised."""
    out_of_step: bool = False
    """This rank has failed where the others cannot hear of it."""


_world: _World | None = None


@contextmanager
def connected(settings: Mapping[str, Any]) -> Iterator[None]:
    """Start or meet the ranks that the trainer's `settings` ask for, and stay together."""
    global _world
    trainer = scoring_trainer(settings, "")
    _check_launch(trainer)
    if trainer.world_size == 1:
        yield
        return
    _world = _world or _connect(trainer)
    try:
        with _pulse(_world), together():
            yield
    except BaseException as error:
        _leave(_world, error)


@contextmanager
def together() -> Iterator[None]:
    """Leave the block with the other ranks. A user's error on one is raised on all."""
    try:
        with _telling_others():
            yield
    except (InputError, OSError) as error:
        if is_shared(error):
            _gather(None)  # The main rank has more to unwind, and must not be left behind.
        raise


@contextmanager
def _telling_others() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        if _world and not _world.out_of_step and not is_shared(error):
            _exchange(error=error)
        raise
    _exchange()


def on_main(action: Callable[[], T]) -> T:
    """Run `action` on the main rank alone. Every rank gets its result."""
    result: list[Any] = [action() if is_main_process() else None]
    if _world:
        _exchange()
        distributed.broadcast_object_list(result, src=0, group=_world.talk)
    return result[0]


@contextmanager
def held_by_main(lock: AbstractContextManager[None]) -> Iterator[None]:
    with ExitStack() as stack:
        on_main(lambda: stack.enter_context(lock))
        yield


@contextmanager
def in_lockstep() -> Iterator[None]:
    """For a Trainer's work, which starts once all have come, as its collectives time out."""
    _exchange()
    try:
        with quiet_lightning():
            yield
    except (InputError, OSError) as error:
        if _world:
            try:
                distributed.all_reduce(torch.zeros(1), group=_world.failures)
                _world.shared_error = error
            except RuntimeError:
                _world.out_of_step = True
        raise


def require_same(value: object, what: str) -> None:
    """Refuse ranks that were given different `what`."""
    values = _exchange(value)
    if other := next((rank for rank, own in enumerate(values) if own != values[0]), None):
        raise InputError(
            f"Ranks 0 and {other} differ in {what}. Give every node the same command, code and "
            "datasets."
        )


def world_size() -> int:
    return distributed.get_world_size() if _world else 1


def is_shared(error: BaseException) -> bool:
    """Whether every rank raised `error`, so that they can go on together."""
    return _world is None or error is _world.shared_error


def _exchange(value: object = None, error: Exception | None = None) -> list[object]:
    """Every rank's `value`. A rank that has failed answers with its `error`, wherever we are."""
    values, errors = zip(*_gather((value, error)), strict=True)
    if _world and (first := next(filter(None, errors), None)):
        if errors[0] is None:
            first = InputError(f"On rank {errors.index(first)}: {first}")
        _world.shared_error = first
        raise first
    return list(values)


def _gather(value: T) -> list[T]:
    if _world is None:
        return [value]
    values = [value] * world_size()
    distributed.all_gather_object(values, value, group=_world.talk)
    return values


def _check_launch(trainer: Trainer) -> None:
    """Lightning would wait for ranks that never come, or let each process train alone."""
    if _world and trainer.world_size != world_size():
        raise InputError(f"This script has started {world_size()} ranks. Use them for every run.")
    slurm = SLURMEnvironment.detect()
    started = os.environ.get("WORLD_SIZE") if "LOCAL_RANK" in os.environ else None
    started = started or (os.environ["SLURM_NTASKS"] if slurm else "1")
    if int(started) not in (1, trainer.world_size):
        raise InputError(
            f"The launcher started {started} processes, and the settings ask for "
            f"{trainer.world_size}. Set --trainer.devices to the processes on each node, and "
            "--trainer.num_nodes to the nodes."
        )
    if trainer.num_nodes > 1 and started == "1" and not os.environ.keys() >= set(BY_HAND):
        raise InputError(
            f"Start several nodes with torchrun or srun, or set {', '.join(BY_HAND)} on each."
        )


def _connect(trainer: Trainer) -> _World:
    strategy: Any = trainer.strategy
    if trainer.is_global_zero:
        log.info(f"Connecting {trainer.world_size} ranks.")
    try:
        with quiet_lightning():
            strategy.launcher.launch(strategy.setup_environment)
        world = _World(trainer.local_rank, list(strategy.launcher.procs))
    except (ValueError, RuntimeError) as error:
        _end(strategy.launcher.procs)
        raise InputError(f"The ranks cannot connect: {error}") from error
    # Lightning kills this process when a child fails, even in the middle of saying why.
    strategy.launcher.procs.clear()
    if not is_main_process():
        logging.disable(logging.WARNING)
    names = [cores_name()] * trainer.world_size
    distributed.all_gather_object(names, cores_name(), group=world.talk)
    share.index = names[: trainer.global_rank].count(cores_name())
    share.count = names.count(cores_name())
    return world


@contextmanager
def _pulse(world: _World) -> Iterator[None]:
    """End this process if it stays in the block, perhaps stuck, after another rank has left."""
    leaving = threading.Event()

    def watch() -> None:
        anyone = torch.zeros(1)
        with suppress(RuntimeError):  # A rank was killed.
            while not anyone:
                distributed.all_reduce(anyone.fill_(leaving.wait(0.25)), group=world.pulse)
        if not leaving.wait(2 * GRACE.total_seconds()):
            log.error(LOST)
            os._exit(1)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        leaving.set()
        watcher.join(GRACE.total_seconds())


def _end(children: list[Popen[bytes]]) -> None:
    for child in children:
        child.terminate()
    for child in children:
        with suppress(TimeoutExpired):
            child.wait(3)
        child.kill()  # One that is inside a collective hears no other signal.
        child.wait()


def _leave(world: _World, error: BaseException) -> NoReturn:
    if not is_shared(error):
        _end(world.children)
    elif world.local_rank:  # One message on each node is enough.
        logging.disable(logging.ERROR)
    if isinstance(error, RuntimeError) and "gloo" in str(error).lower():
        raise InputError(LOST) from error
    raise error
