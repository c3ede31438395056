"""Finding, in any network, the layers that Grad-CAM and guided backpropagation work on."""

from collections import Counter
from copy import deepcopy

import torch
from timm.layers import activations as timm
from torch import Tensor, nn

from lightning_fas.modules.probes import TokenMap

RECTIFIERS = (
    *(nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.Hardswish, nn.SiLU, nn.GELU, nn.Mish),
    *(timm.HardSwish, timm.Swish, timm.Mish, timm.HardMish),
    *(timm.GELU, timm.GELUTanh, timm.QuickGELU),
)


class NotApplicableError(Exception):
    """A method cannot explain this network. The message takes the map's place in the sheet."""


def last_feature_map(network: nn.Module, image: Tensor) -> nn.Module:
    """The layer that gives the last convolutional map of `image`, after its norm and activation."""
    calls = _trace(network, image)
    # A map of one channel is an attention mask, and one of one pixel has been pooled.
    maps = [(layer, shape) for layer, shape in calls if len(shape) == 4 and min(shape[1:]) > 1]
    convolved = [shape for layer, shape in maps if _slides(layer)]
    if not convolved:
        raise NotApplicableError("the model has no convolutional feature map")
    # The channels may differ: a DenseNet's last convolution gives only a few of them.
    layers = [layer for layer, shape in maps if shape[2:] == convolved[-1][2:]]
    counts = Counter(layer for layer, _ in calls)  # Captum would see only a layer's last call.
    layers = [layer for layer in layers if counts[layer] == 1]
    if not layers or convolved[-1][0] > 1:
        raise NotApplicableError("the model's last feature map is not of this picture alone")
    return layers[-1]


def _slides(layer: nn.Module) -> bool:
    """A map of tokens, or a convolution other than one that cuts an input into patches."""
    if isinstance(layer, TokenMap):
        return True
    return isinstance(layer, nn.Conv2d) and not (1, 1) < layer.stride == layer.kernel_size


@torch.no_grad()
def _trace(network: nn.Module, image: Tensor) -> list[tuple[nn.Module, torch.Size]]:
    """Each layer that returns a tensor, with that tensor's shape, in the order of returning."""
    calls = []

    def record(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            calls.append((layer, output.shape))

    hooks = [layer.register_forward_hook(record) for layer in network.modules()]
    try:
        network(image)
    finally:
        for hook in hooks:
            hook.remove()
    return calls


def guidable(network: nn.Module) -> nn.Module:
    """A copy of `network`, with the same output, in which captum guides every rectifier."""
    # Captum hooks each rectifier's input, and that needs a gradient even in a frozen side branch.
    network = deepcopy(network).requires_grad_()
    places = [
        (parent, name, layer)
        for parent in network.modules()
        for name, layer in parent._modules.items()
        if isinstance(layer, RECTIFIERS)
    ]
    if not places:
        raise NotApplicableError("the model has no ReLU or similar layer")
    for parent, name, layer in places:
        setattr(parent, name, _AsRelu(layer))
    return network


class _AsRelu(nn.ReLU):
    """Any rectifier under the one type that captum looks for; it passes over hard-swish."""

    def __init__(self, rectifier: nn.Module) -> None:
        super().__init__()
        self.rectify = rectifier.forward  # Not a child, or a true ReLU would be hooked twice.

    def forward(self, input: Tensor) -> Tensor:
        return self.rectify(input.clone())  # It may work in place, on a tensor that captum hooked.
