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
