"""What a process tells its user: messages on stderr, and an exit code."""

import errno
import logging
import os
import signal
import sys
from collections.abc import Callable

from data_modules.errors import InputError

log = logging.getLogger(__name__)

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Terminated(BaseException):
    """SIGTERM, which unwinds the program as Ctrl-C does."""


def run(command: Callable[[], int | None]) -> int:
    """Run `command`, and return its exit code. What a user can put right gets no traceback."""
    _log_to_stderr()
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        return command() or 0
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        log.error(_explained(error))
        return 1
    except (KeyboardInterrupt, Terminated, SystemExit) as stop:
        return _exit_code(stop)
    finally:
        signal.signal(signal.SIGTERM, previous)


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in FULL_DISK


def _explained(error: Exception) -> str:
    remedy = ". Free some space in the run folder or the cache; the same command then continues."
    return f"{error}{remedy if is_full_disk(error) else ''}"


def _terminate(*_: object) -> None:
    # A scheduler signals our workers too, and torch would raise their deaths over this.
    if hasattr(signal, "SIGCHLD"):
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    raise Terminated


def _exit_code(stop: BaseException) -> int:
    """Lightning turns Ctrl-C into exit code 1."""
    if isinstance(stop, SystemExit) and not isinstance(stop.__context__, KeyboardInterrupt):
        return int(stop.code or 0)
    proviso = ", without --restart," if "--restart" in sys.argv else ""
    log.info(f"Stopped. The same command{proviso} continues from here.")
    return 143 if isinstance(stop, Terminated) else 130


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
