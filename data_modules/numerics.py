"""Arithmetic that gives the same result every time: seeded, and in true float32."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Float32 without TF32, so that a score does not depend on its batch."""
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn]
    allowed = [backend for backend in backends if device.type == "cuda" and backend.allow_tf32]
    for backend in allowed:
        backend.allow_tf32 = False
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for backend in allowed:
            backend.allow_tf32 = True


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return device.type == "cpu" and native
