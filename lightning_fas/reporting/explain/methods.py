"""The four attribution methods, and the layers that they work on in any network.

Each maps a probe to (H, W) evidence for a higher score.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from captum._utils.models.linear_model import SkLearnRidge
from captum.attr import GuidedBackprop, LayerGradCam, Lime, Occlusion
from skimage.segmentation import slic
from timm.layers import activations as timm
from torch import Tensor, nn
from torch.nn.functional import interpolate

from data_modules.numerics import full_precision
from lightning_fas.modules.probes import Probe, TokenMap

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


BATCH_SIZE = 32
OCCLUSION_WINDOWS = 5
"""Windows that fit along a side. They overlap by half."""
LIME_REGIONS, LIME_SAMPLES = 36, 256


def for_attack(probe: Probe) -> Probe:
    """The probe with its score negated, so that the methods find the evidence for an attack."""
    return replace(probe, network=nn.Sequential(probe.network, _Negate()))


def grad_cam(probe: Probe) -> np.ndarray:
    """The last feature map's channels, weighted by their gradients.

    The negative part, which is usually dropped, is kept as the evidence against.
    """
    with _gradients(probe) as image:
        method = LayerGradCam(probe.network, last_feature_map(probe.network, image))
        coarse = method.attribute(image)
    return _to_map(interpolate(coarse, image.shape[-2:], mode="bilinear"))


def guided_backprop(probe: Probe) -> np.ndarray:
    """The size of each pixel's gradient, when rectifiers pass back only what raises the score."""
    with _gradients(probe) as image, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Setting backward hooks")
        return _to_map(GuidedBackprop(guidable(probe.network)).attribute(image).abs())


def occlusion(probe: Probe) -> np.ndarray:
    """How far the score falls, in logits, when a square around each pixel is hidden."""
    channels, *sides = probe.image.shape[1:]
    strides = [max(1, round(side / (2 * OCCLUSION_WINDOWS))) for side in sides]
    window = [min(2 * stride, side) for stride, side in zip(strides, sides, strict=True)]
    falls = Occlusion(_scorer(probe)).attribute(
        probe.image.contiguous(),
        sliding_window_shapes=(channels, *window),
        strides=(channels, *strides),
        baselines=_blank(probe),
        perturbations_per_eval=BATCH_SIZE,
    )
    return _to_map(falls)


def lime(probe: Probe, seed: int = 0) -> np.ndarray:
    """What each superpixel adds to the score, in logits, by a linear fit to random maskings."""
    regions = slic(probe.picture, LIME_REGIONS, compactness=30, sigma=1, start_label=0)
    # Captum's default, a lasso, gives all zeros for a branch that moves the score only a little.
    method = Lime(_scorer(probe), SkLearnRidge(alpha=1.0))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        weights = method.attribute(
            probe.image.contiguous(),
            baselines=_blank(probe),
            feature_mask=torch.from_numpy(regions).to(probe.image.device)[None, None],
            n_samples=LIME_SAMPLES,
            perturbations_per_eval=BATCH_SIZE,
        )
    return _to_map(weights)


class _Negate(nn.Module):
    def forward(self, scores: Tensor) -> Tensor:
        return -scores


@contextmanager
def _gradients(probe: Probe) -> Iterator[Tensor]:
    """Yields a copy of the probe's image that requires a gradient."""
    image = probe.image.clone().requires_grad_()
    # cuDNN's recurrent layers have no backward pass in eval mode.
    with torch.backends.cudnn.flags(False), full_precision(image.device), torch.enable_grad():
        score = probe.network(image)
        if (
            not score.requires_grad
            or torch.autograd.grad(score, image, allow_unused=True)[0] is None
        ):
            raise NotApplicableError("no gradient reaches the picture")
        yield image


def _scorer(probe: Probe) -> Callable[[Tensor], Tensor]:
    def score(images: Tensor) -> Tensor:
        with full_precision(images.device):
            return probe.network(images.contiguous(memory_format=torch.channels_last))

    return score


def _blank(probe: Probe) -> Tensor:
    """What a hidden region shows: the image's mean colour, as black would be a cue of its own."""
    return probe.image.mean((2, 3), keepdim=True).expand_as(probe.image).contiguous()


def _to_map(attribution: Tensor) -> np.ndarray:
    return attribution.detach()[0].mean(0).cpu().numpy()
