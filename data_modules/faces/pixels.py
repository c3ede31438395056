"""Images as tensors, in code that `export` traces.

A trace records one way through the code. So the modules of this package that use torch keep sizes
and positions in tensors, and choose by masks where other code would branch on a value. A float64
number has the shape (1,), because the exporter rounds one without axes to float32.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_modules.media import images

DOMAIN = "lightning_fas"
"""Of the ONNX functions that a trace calls."""
Count = Any
"""A whole number, which may be a tensor. Torch takes both, though its stubs say otherwise."""


def onnx_function(*shape: int | None, dtype: torch.dtype) -> Callable[..., Callable[..., Tensor]]:
    """For what cannot be traced, as it loops or calls OpenCV, and gives a tensor of this `shape`.

    A trace records a call to an ONNX function of the same name, which `export` supplies.
    """

    def decorate(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        class Call(torch.autograd.Function):
            @staticmethod
            def forward(context: Any, *inputs: Tensor) -> Tensor:
                return function(*inputs)

            @staticmethod
            def symbolic(graph: Any, *inputs: Any) -> Any:
                kind = inputs[0].type().with_dtype(dtype).with_sizes(list(shape))
                return graph.op(f"{DOMAIN}::{function.__name__}", *inputs).setType(kind)

        return wraps(function)(lambda *inputs: Call.apply(*inputs))

    return decorate


@onnx_function(None, None, 3, dtype=torch.uint8)
def resize(image: Tensor, size: Tensor) -> Tensor:
    """An (H, W, 3) uint8 image at the width and height in `size`."""
    return torch.from_numpy(images.resize(image.numpy(), *size.tolist()))


@onnx_function(None, None, 3, dtype=torch.uint8)
def halve_towards(image: Tensor, side: Tensor) -> Tensor:
    """Halve an (H, W, 3) uint8 image while its short side stays at least `side`, (1,) float64."""
    return torch.from_numpy(images.halve_towards(image.numpy(), float(side)))


def size_of(image: Tensor) -> Tensor:
    """The width and height of an (H, W, ...) image."""
    return torch.stack([torch.tensor(1) * image.shape[axis] for axis in (1, 0)])


def as_tensor(frame: np.ndarray) -> Tensor:
    """Without a copy, unless the array is read-only or runs backwards, which torch cannot share."""
    return torch.from_numpy(np.require(frame, requirements=["C", "W"]))
