"""The one progress bar, on stderr."""

import logging
import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str, initial: int = 0) -> "tqdm[Any]":
    """A bar that redraws rarely when stderr is a log file.

    No work or no description hides it, and so does silencing the log, as all ranks but one do.
    """
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=unit,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        maxinterval=60,
        disable=initial >= total or not description or logging.root.manager.disable >= logging.INFO,
        dynamic_ncols=True,
    )
