"""Turning torch code into ONNX graphs, and into functions that a larger graph can call."""

import copy
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from data_modules.errors import InputError
from data_modules.faces.pixels import DOMAIN
from data_modules.transforms.views import Batch
from lightning_fas.modules import AntiSpoofingModule

OPSET = 17
OPSETS = [onnx.helper.make_opsetid("", OPSET), onnx.helper.make_opsetid(DOMAIN, 1)]


class Pipeline(nn.Module):
    """A copy of the views and the model, from a batch of uint8 arrays to logits."""

    def __init__(self, model: AntiSpoofingModule) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).cpu().eval().requires_grad_(False)
        self.views = self.model.inputs.views
        # ONNX needs a batch norm's scale and shift, even where they do nothing.
        for norm in self.model.modules():
            if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d) and not norm.affine:
                norm.weight = nn.Parameter(torch.ones(norm.num_features))
                norm.bias = nn.Parameter(torch.zeros(norm.num_features))

    def forward(self, batch: Batch) -> Tensor:
        return self.model(self.views(batch)).logits


class _Call(nn.Module):
    """The exporter takes a module, and finds the weights among its parts."""

    def __init__(self, function: Callable[..., Any], weights: nn.Module | None) -> None:
        super().__init__()
        self.function, self.weights = function, weights

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def trace(
    function: Callable[..., Any],
    examples: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, Any],
    weights: nn.Module | None = None,
) -> onnx.ModelProto:
    """The graph of what `function` does with the `examples`, which name its inputs."""
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # Its fears are checked later.
        try:
            torch.onnx.export(
                _Call(function, weights).eval(),
                tuple(examples.values()),
                file := io.BytesIO(),  # type: ignore[arg-type]
                input_names=list(examples),
                output_names=outputs,
                dynamic_axes=free_axes,
                opset_version=OPSET,
                dynamo=False,  # The newer exporter fixes a recurrent layer's sequence length.
                autograd_inlining=False,
            )
        except (RuntimeError, KeyError) as error:
            cause = f"{type(error).__name__}: {str(error)[:300]}"
            raise InputError(f"Cannot export this model from its pixels alone. {cause}") from error
    return onnx.load_from_string(file.getvalue())


def as_function(
    name: str,
    function: Callable[..., Any],
    examples: Mapping[str, Tensor],
    outputs: Sequence[str],
    weights: nn.Module | None = None,
) -> onnx.FunctionProto:
    """The same as a function. An image may have any size, and any other input any first axis."""
    free = {key: [0, 1][: 2 if t.dim() == 3 else t.dim() > 0] for key, t in examples.items()}
    graph = trace(function, examples, outputs, free, weights).graph
    constants = [
        onnx.helper.make_node("Constant", [], [t.name], value=t) for t in graph.initializer
    ]
    nodes = [*constants, *graph.node]
    return onnx.helper.make_function(DOMAIN, name, list(examples), outputs, nodes, OPSETS)
