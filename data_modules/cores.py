"""The cores that this process may use, and its share of them among ranks."""

import os
import socket
from dataclasses import dataclass

from data_modules.storage.digests import digest_of


@dataclass
class Share:
    """This process is number `index` of the `count` that one command runs on the same cores."""

    index: int = 0
    count: int = 1


share = Share()


def _allowed() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cores_name() -> str:
    """Equal for processes that compete for the same cores. A scheduler may give each its own."""
    return digest_of(socket.gethostname(), _allowed())[:12]


def usable_cores() -> int:
    return max(1, len(_allowed()) // share.count)
