"""The four attribution methods, and the layers that they work on in any network.

Each maps a probe to (H, W) evidence for a higher score.
"""

import itertools
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from captum.attr import GuidedBackprop, LayerGradCam
from skimage.segmentation import slic
from timm.layers import activations as timm
from torch import Tensor, nn
from torch.nn.functional import interpolate

from data_modules.numerics import full_precision, has_bfloat16
from lightning_fas.modules.probes import Probe, TokenMap
from lightning_fas.networks.backbone import backbones_of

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
    convolved = [shape for layer, shape in maps if _makes_feature_map(layer)]
    if not convolved:
        raise NotApplicableError("the model has no convolutional feature map")
    # The channels may differ: a DenseNet's last convolution gives only a few of them.
    layers = [layer for layer, shape in maps if shape[2:] == convolved[-1][2:]]
    counts = Counter(layer for layer, _ in calls)  # Captum would see only a layer's last call.
    layers = [layer for layer in layers if counts[layer] == 1]
    if not layers or convolved[-1][0] > 1:
        raise NotApplicableError("the model's last feature map is not of this picture alone")
    return layers[-1]


def _makes_feature_map(layer: nn.Module) -> bool:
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

    with ExitStack() as hooks:
        for layer in network.modules():
            hooks.enter_context(layer.register_forward_hook(record))
        network(image)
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


BATCH_SIZE = 6
OCCLUSION_WINDOWS = 5
"""Windows that fit along a side."""
LIME_REGIONS = 36
CLEAR_CHANGE = 2**-4
"""Of the score. It is sixteen times the rounding error of bfloat16."""


def for_attack(probe: Probe) -> Probe:
    """The probe with its score negated, so that the methods find the evidence for an attack."""
    return replace(probe, network=nn.Sequential(probe.network, _Negate()))


def grad_cam(probe: Probe) -> np.ndarray:
    """The last feature map's channels, weighted by their gradients.

    The negative part, which is usually dropped, is kept as the evidence against.
    """
    with _gradients(probe) as image:
        with _precision(image.device, _rounding_pays(probe)):
            layer = last_feature_map(probe.network, image)
        coarse = LayerGradCam(probe.network, layer).attribute(image)
    return _to_map(interpolate(coarse, image.shape[-2:], mode="bilinear"))


def guided_backprop(probe: Probe) -> np.ndarray:
    """The size of each pixel's gradient, when rectifiers pass back only what raises the score."""
    with _gradients(probe) as image, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Setting backward hooks")
        return _to_map(GuidedBackprop(guidable(probe.network)).attribute(image).abs())


def occlusion(probe: Probe) -> np.ndarray:
    """How far the score falls, in logits, when a square around each pixel is hidden.

    The squares tile the picture, and further ones are centred on the tiles' corners.
    """
    places = np.arange(2 * OCCLUSION_WINDOWS - 1)
    halves = (np.arange(side) * 2 * OCCLUSION_WINDOWS // side for side in probe.image.shape[2:])
    rows, columns = (np.isin(half - places[:, None], (0, 1)) for half in halves)
    corners = itertools.product(places, repeat=2)
    hidden = np.stack([np.outer(rows[y], columns[x]) for y, x in corners if (y + x) % 2 == 0])
    scores = _masked_scores(probe, np.concatenate([np.zeros_like(hidden[:1]), hidden]))
    return (np.tensordot(scores[0] - scores[1:], hidden, 1) / hidden.sum(0)).astype(np.float32)


def lime(probe: Probe, seed: int = 0) -> np.ndarray:
    """What each superpixel adds to the score, in logits, by a linear fit to maskings.

    The maskings are orthogonal, and each comes with its opposite, which cancels the interactions of
    pairs of regions. So 72 of them are about as good as 256 random ones.
    """
    regions = slic(probe.picture, LIME_REGIONS, compactness=30, sigma=1, start_label=0)
    regions = regions.clip(max=LIME_REGIONS - 1)
    random = np.random.default_rng(seed % 2**64)
    shown = random.permutation(_hadamard_36(), axis=1) * random.choice([-1, 1], LIME_REGIONS)
    scores = _masked_scores(probe, (np.concatenate([shown, -shown]) < 0)[:, regions])
    weights = np.subtract(*np.split(scores, 2)) @ shown / len(shown)
    return weights[regions].astype(np.float32)


def _hadamard_36() -> np.ndarray:
    """±1 with orthogonal columns, by Paley's second construction."""
    numbers = np.arange(17)
    is_square = np.isin((numbers[:, None] - numbers) % 17, numbers**2 % 17)
    conference = np.pad(np.where(is_square, 1, -1), (1, 0), constant_values=1) - np.eye(18)
    return np.kron(conference, [[1, 1], [1, -1]]) + np.kron(np.eye(18), [[1, -1], [-1, -1]])


def _masked_scores(probe: Probe, hidden: np.ndarray) -> np.ndarray:
    """The (N,) scores with (N, H, W) pixels in the mean colour, as black is a cue of its own."""
    image = probe.image
    masks = torch.from_numpy(hidden)[:, None].to(image.device).split(BATCH_SIZE)
    colour = image.mean((2, 3), keepdim=True)

    def scores(network: nn.Module, rounded: bool) -> np.ndarray:
        images = (torch.where(mask, colour, image) for mask in masks)
        with torch.no_grad(), _precision(image.device, rounded):
            found = [network(each.contiguous(memory_format=torch.channels_last)) for each in images]
        return torch.cat(found).float().cpu().numpy()

    if _rounding_pays(probe):
        rough = scores(_with_plain_attention(probe.network), rounded=True)
        if np.ptp(rough) > CLEAR_CHANGE * max(1, np.abs(rough).max()):
            return rough
    return scores(probe.network, rounded=False)


def _with_plain_attention(network: nn.Module) -> nn.Module:
    """A copy that shares the weights. On a CPU, the fused kernel gains little from bfloat16."""
    network = deepcopy(network, {id(weight): weight for weight in network.parameters()})
    for layer in network.modules():
        if hasattr(layer, "fused_attn"):
            vars(layer)["fused_attn"] = False
    return network


def _rounding_pays(probe: Probe) -> bool:
    """A vision transformer is slow on a CPU, and over twice as fast in bfloat16."""
    device, backbones = probe.image.device, backbones_of(probe.network)
    return device.type == "cpu" and has_bfloat16(device) and any(b.reads_tokens for b in backbones)


def _precision(device: torch.device, rounded: bool) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16) if rounded else full_precision(device)


class _Negate(nn.Module):
    def forward(self, scores: Tensor) -> Tensor:
        return -scores


@contextmanager
def _gradients(probe: Probe) -> Iterator[Tensor]:
    """Yields a copy of the probe's image that requires a gradient."""
    image = probe.image.clone().requires_grad_()
    # cuDNN's recurrent layers have no backward pass in eval mode.
    with torch.backends.cudnn.flags(False), full_precision(image.device), torch.enable_grad():
        with _precision(image.device, _rounding_pays(probe)):
            score = probe.network(image)
        if (
            not score.requires_grad
            or torch.autograd.grad(score, image, allow_unused=True)[0] is None
        ):
            raise NotApplicableError("no gradient reaches the picture")
        yield image


def _to_map(attribution: Tensor) -> np.ndarray:
    return attribution.detach()[0].mean(0).cpu().numpy()
