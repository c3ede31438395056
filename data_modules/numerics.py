"""Arithmetic that gives the same result every time: seeded, and in true float32."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities.seed import isolate_rng

from data_modules.storage.digests import digest_of


@contextmanager
def seeded(*values: object) -> Iterator[None]:
    """Seed torch, NumPy and `random` from `values`, and put their states back afterwards."""
    seed = int(digest_of(*values)[:8], 16)
    with isolate_rng(include_cuda=torch.cuda.is_initialized()):
        random.seed(seed)
        np.random.seed(seed)
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            generator.manual_seed(seed)
        yield


class _WithoutTF32:
    """The flags are global: the first thread in clears them, and the last out restores them."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.cleared: list[Any] = []

    def __enter__(self) -> None:
        backends: Any = torch.backends
        with self.lock:
            self.users += 1
            # Reading `allow_tf32` instead would raise in a program that has set these.
            for flags in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
                if flags.fp32_precision == "tf32":
                    flags.fp32_precision = "ieee"
                    self.cleared.append(flags)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            while self.cleared and not self.users:
                self.cleared.pop().fp32_precision = "tf32"


_without_tf32 = _WithoutTF32()


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Float32 without TF32, so that a score does not depend on its batch."""
    on_gpu = device.type == "cuda"
    with _without_tf32 if on_gpu else nullcontext(), torch.autocast(device.type, enabled=False):
        yield


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return device.type == "cpu" and native
