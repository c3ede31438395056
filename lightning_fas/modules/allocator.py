"""On a CPU, reusing the memory of large tensors, as PyTorch does by itself on a GPU."""

import ctypes
import platform
from functools import cache

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_BYTES = 2**31 - 1


@cache
def keep_freed_memory() -> None:
    """glibc maps each block over 32 MB afresh, and its page faults cost a third of a step."""
    if platform.libc_ver()[0] == "glibc" and not torch.cuda.is_available():
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
