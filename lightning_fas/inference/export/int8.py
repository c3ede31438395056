"""A transformer's linear layers in int8, which takes less than half the time on a CPU."""

from collections.abc import Callable
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor, nn

LEAST_WIDTH = 128
"""Narrower layers cost too little to be worth it."""


class Int8Linear(nn.Module):
    """Stands in for `layer`, given (N, in_features) examples of its input.

    A few channels and tokens of a transformer are far larger than the rest, and would leave these
    only a few levels. So a layer that narrows scales each token by its peak, and any other moves
    part of each channel's size into the weights, as in SmoothQuant (Xiao et al., 2023). The
    `offset` takes the place of the bias, and `quantise` sets it.
    """

    levels: Tensor
    step: Tensor
    offset: Tensor
    damping: Tensor

    def __init__(self, layer: nn.Linear, examples: Tensor) -> None:
        super().__init__()
        self.by_token = layer.in_features > layer.out_features
        peaks = (each.abs().amax(0).clamp(min=1e-3) for each in (layer.weight, examples))
        damping = torch.ones(layer.in_features) if self.by_token else torch.div(*peaks).sqrt()
        weight = (layer.weight / damping).T
        # CPUs without VNNI add neighbouring products in 16 bits, so each pair must fit too.
        step = torch.cat([weight, weight[0::2] + weight[1::2]]).abs().amax(0).clamp(min=1e-12) / 127
        self.register_buffer("levels", (weight / step).round().to(torch.int8).contiguous())
        self.register_buffer("step", step)
        self.register_buffer("offset", torch.zeros(layer.out_features))
        self.register_buffer("damping", damping)

    def forward(self, tokens: Tensor) -> Tensor:
        if not self.by_token:
            return _Product.apply(tokens * self.damping, self.levels, self.step) + self.offset
        peak = torch.maximum(tokens.amax(-1, True), -tokens.amin(-1, True)) + 1e-6
        return _Product.apply(tokens * (1 / peak), self.levels, self.step) * peak + self.offset


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tokens: Tensor, levels: Tensor, step: Tensor) -> Tensor:
        own_step = (tokens.max().clamp(min=0) - tokens.min().clamp(max=0)).clamp(min=1e-12) / 255
        return (tokens / own_step).round() @ levels.float() * (own_step * step)

    @staticmethod
    def symbolic(graph: Any, tokens: Any, levels: Any, step: Any) -> Any:
        rounded, own_step, zero = graph.op("DynamicQuantizeLinear", tokens, outputs=3)
        product = graph.op("MatMulInteger", rounded, levels, zero)
        product = graph.op("Cast", product, to_i=TensorProto.FLOAT)
        return graph.op("Mul", product, graph.op("Mul", own_step, step))


@torch.no_grad()
def quantise(model: nn.Module, run_examples: Callable[[], object]) -> bool:
    """Change the layers that `run_examples` gives sequences of tokens. False if there are none."""
    means: dict[nn.Module, Tensor] = {}

    def convert(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if inputs and inputs[0].dim() > 2:
            layer.int8 = Int8Linear(layer, inputs[0].flatten(0, -2))
            means[layer] = output.flatten(0, -2).mean(0)

    def correct(layer: Any, _: object, output: Tensor) -> Tensor:
        """Rounding shifts the mean, and would shift every score the same way."""
        shift = means[layer] - output.flatten(0, -2).mean(0)
        layer.int8.offset += shift
        return output + shift

    def run_with(hook: Callable[..., Any], layers: list[Any]) -> None:
        handles = [layer.register_forward_hook(hook) for layer in layers]
        if handles:
            run_examples()
        for handle in handles:
            handle.remove()

    linear = (layer for layer in model.modules() if type(layer) is nn.Linear)
    run_with(convert, [each for each in linear if _is_wide(each)])
    for layer in means:  # The layer stays, for code that reads its attributes.
        layer.forward = layer.get_submodule("int8").forward
    run_with(correct, list(means))
    return bool(means)


def _is_wide(layer: nn.Linear) -> bool:
    return min(layer.weight.shape) >= LEAST_WIDTH and layer.in_features % 2 == 0
