"""The one progress bar, on stderr, and the word for what it counts."""

import io
import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from data_modules.storage.files import is_image

LINE = "{desc}: {percentage:.0f}%, {unit} {n} of {total}, after {elapsed}{postfix}"
SECONDS_BETWEEN_LINES = 60


class _Lines(tqdm):
    """For a log file: a plain line now and then, and one at the end."""

    def display(self, *_: Any, **__: Any) -> Any:
        if self.n > self.initial:
            running = self.n != self.total and not self.disable  # Closing disables it.
            self.bar_format = LINE + ", up to {remaining} left" * running
            print(self, file=sys.stderr, flush=True)


def progress_bar(description: str, total: int, unit: str, initial: int = 0) -> "tqdm[Any]":
    """A bar on a terminal, and plain lines anywhere else.

    No work or no description hides it, and so does silencing the log, as all ranks but one do.
    """
    hidden = initial >= total or not description or logging.root.manager.disable >= logging.INFO
    options: dict[str, Any] = {"total": total, "initial": initial, "unit": unit, "disable": hidden}
    if sys.stderr.isatty():
        return tqdm(desc=description, mininterval=0.2, dynamic_ncols=True, **options)
    options |= {"mininterval": SECONDS_BETWEEN_LINES, "miniters": 1}
    return _Lines(desc=description, file=io.StringIO(), **options)  # Takes tqdm's own line ends.


def noun_for(paths: Iterable[str]) -> str:
    """What to call one of these: `image`, `video`, or `file` if they are mixed."""
    kinds = {"image" if is_image(path) else "video" for path in paths}
    return kinds.pop() if len(kinds) == 1 else "file"
