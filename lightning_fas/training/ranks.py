"""What Lightning does not do for ranks: work between Trainers, and stopping when one is lost.

The main rank alone reads and writes the run folder, and tells the others what it found. They wait
for it over Gloo without a time limit, which is safe because a heartbeat notices a lost rank.
"""

import atexit
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from subprocess import Popen, TimeoutExpired
from typing import Any, TypeVar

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
    children: list[Popen[bytes]]
    """The ranks that this one started, if no launcher did."""
    control_group: Any = field(default_factory=lambda: _group(FOREVER))
    heartbeat_group: Any = field(default_factory=lambda: _group(timedelta(minutes=30)))
    failure_group: Any = field(default_factory=lambda: _group(GRACE))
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
        with _heartbeat(_world.heartbeat_group):
            try:
                yield
            except (InputError, OSError) as error:
                if is_shared(error):
                    gather(None)
                raise
            gather(None)  # The main rank may have more to do, and must not be left behind.
    except BaseException as error:
        if error is not _world.shared_error:
            _end(_world.children)
            _limit_exit_time()
        elif trainer.local_rank:  # One message on each node is enough.
            logging.disable(logging.ERROR)
        if isinstance(error, RuntimeError) and "gloo" in str(error).lower():
            raise InputError(LOST) from error
        raise


def on_main(action: Callable[[], T]) -> T:
    """Run `action` on the main rank alone. Every rank gets its result, or a user's error."""
    if _world is None:
        return action()
    outcome: list[Any] = [None, None]
    try:
        outcome[0] = action() if is_main_process() else None
    except (InputError, OSError) as error:
        outcome[1] = error
    distributed.broadcast_object_list(outcome, src=0, group=_world.control_group)
    if outcome[1]:
        _world.shared_error = outcome[1]
        raise outcome[1]
    return outcome[0]


@contextmanager
def held_by_main(lock: AbstractContextManager[None]) -> Iterator[None]:
    with ExitStack() as stack:
        on_main(lambda: stack.enter_context(lock))
        yield


@contextmanager
def in_lockstep() -> Iterator[None]:
    """For a Trainer's work, which starts once all have come, as its collectives time out."""
    gather(None)
    try:
        with quiet_lightning():
            yield
    except Exception as error:
        is_shared(error)  # Asked at once, as the main rank may take longer than GRACE to unwind.
        raise


def require_same(value: object, what: str) -> None:
    """Refuse ranks that were given different `what`."""
    values = gather(value)
    if other := next((rank for rank, own in enumerate(values) if own != values[0]), None):
        raise InputError(
            f"Ranks 0 and {other} differ in {what}. Give every node the same command, code and "
            "datasets."
        )


def gather(value: T) -> list[T]:
    """Every rank's `value`."""
    values = [value] * world_size()
    if _world:
        distributed.all_gather_object(values, value, group=_world.control_group)
    return values


def world_size() -> int:
    return distributed.get_world_size() if _world else 1


def is_shared(error: BaseException) -> bool:
    """Whether every rank has met a user's `error`, so that they can go on together."""
    if _world is None or error is _world.shared_error:
        return True
    if _world.out_of_step or not isinstance(error, InputError | OSError):
        return False
    try:
        distributed.all_reduce(torch.zeros(1), group=_world.failure_group)
    except RuntimeError:
        _world.out_of_step = True
        return False
    _world.shared_error = error
    return True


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
        world = _World(list(strategy.launcher.procs))
    except (ValueError, RuntimeError) as error:
        _end(strategy.launcher.procs)
        raise InputError(f"The ranks cannot connect: {error}") from error
    # Lightning kills this process when a child fails, even in the middle of saying why.
    strategy.launcher.procs.clear()
    if not is_main_process():
        logging.disable(logging.WARNING)
    names = [cores_name()] * trainer.world_size
    distributed.all_gather_object(names, cores_name(), group=world.control_group)
    share.index = names[: trainer.global_rank].count(cores_name())
    share.count = names.count(cores_name())
    return world


@contextmanager
def _heartbeat(group: Any) -> Iterator[None]:
    """End this process if it stays in the block, perhaps stuck, after another rank has left."""
    leaving = threading.Event()

    def watch() -> None:
        anyone = torch.zeros(1)
        with suppress(RuntimeError):  # A rank was killed.
            while not anyone:
                distributed.all_reduce(anyone.fill_(leaving.wait(0.25)), group=group)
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


def _limit_exit_time() -> None:
    """At exit Lightning destroys NCCL's process group, which may wait forever for a lost rank.

    This handler runs before Lightning's, and its alarm ends the process wherever it is stuck.
    """
    if distributed.get_backend() == "nccl":
        atexit.register(signal.alarm, int(GRACE.total_seconds()))


def _end(children: list[Popen[bytes]]) -> None:
    for child in children:
        child.terminate()
    for child in children:
        with suppress(TimeoutExpired):
            child.wait(3)
        child.kill()  # One that is inside a collective hears no other signal.
        child.wait()
