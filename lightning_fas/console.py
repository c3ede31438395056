"""What a process tells its user: messages on stderr, and an exit code."""

import errno
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from data_modules.errors import InputError

log = logging.getLogger(__name__)

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
REMEDIES: dict[int | None, str] = {
    **dict.fromkeys(
        FULL_DISK, "Free some space in the run folder or the cache; the same command then continues"
    ),
    errno.EROFS: "Write elsewhere: --run_dir moves a run's files, and $FAS_CACHE the cache",
    errno.EACCES: "Change its permissions, or name another place",
}


class Terminated(BaseException):
    """SIGTERM, which unwinds the program as Ctrl-C does."""


SIGNALS: dict[type, int] = {Terminated: signal.SIGTERM, KeyboardInterrupt: signal.SIGINT}


def run(command: Callable[[], int | None]) -> int:
    """Run `command`, and return its exit code. What a user can put right gets no traceback."""
    _log_to_stderr()
    try:
        with _stoppable():
            return command() or 0
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except BaseException as raised:
        error = unmasked(raised)
        if isinstance(error, InputError | OSError):
            remedy = REMEDIES.get(error.errno) if isinstance(error, OSError) else None
            log.error(f"{error}. {remedy}." if remedy else str(error))
            return 1
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            return error.code or 0
        if type(error) not in SIGNALS:
            raise
        proviso = ", without --restart," if {"fit", "--restart"} <= set(sys.argv) else ""
        log.info(f"Stopped. The same command{proviso} continues from here.")
        return 128 + SIGNALS[type(error)]


def unmasked(error: BaseException) -> BaseException:
    """The signal or the full disk behind `error`, or else itself.

    Lightning answers Ctrl-C with exit code 1, and `torch.save` any failure with a RuntimeError.
    """
    cause: BaseException | None = error
    while cause and not isinstance(cause, InputError):
        if type(cause) in SIGNALS or is_full_disk(cause):
            return cause
        cause = cause.__context__
    return error


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in FULL_DISK


@contextmanager
def _stoppable() -> Iterator[None]:
    def dropped(report: Any) -> None:
        """Python drops an exception that arrives inside a `__del__`, so the signal is sent anew."""
        if number := SIGNALS.get(report.exc_type):
            # Late enough that this hook has returned even on a busy machine, or it is lost again.
            threading.Timer(0.25, os.kill, (os.getpid(), number)).start()
        else:
            hook(report)

    handler = signal.signal(signal.SIGTERM, _terminate)
    hook, sys.unraisablehook = sys.unraisablehook, dropped
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        sys.unraisablehook = hook


def _terminate(*_: object) -> None:
    # A scheduler signals our workers too, and torch would raise their deaths over this.
    if hasattr(signal, "SIGCHLD"):
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Ctrl-C reaches ranks and cells, and then their parent ends them too. A second exception would
    # cut their clean-up short, and inside `torch.save` abort the process.
    if not ((active := sys.exception()) and type(unmasked(active)) in SIGNALS):
        raise Terminated


class _Messages(logging.Handler):
    """Each warning is printed once, though every run of a grid may give it."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno == logging.WARNING:
            if message in self.warnings:
                return
            self.warnings.add(message)
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(prefix + message, file=sys.stderr)


def _log_to_stderr() -> None:
    handler = _Messages()
    for name in ("lightning_fas", "data_modules"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(logging.INFO)
