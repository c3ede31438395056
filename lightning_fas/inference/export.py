"""Writing a model as one ONNX file, from uint8 crops or segments to logits."""

import copy
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from skimage.data import astronaut
from torch import Tensor, nn

from data_modules.errors import InputError
from data_modules.inputs import Inputs
from data_modules.loading.loaders import batches_of
from data_modules.media.clips import clip_of
from data_modules.media.products import Item, extract
from data_modules.storage.files import atomic
from data_modules.transforms.views import Batch
from lightning_fas.inference.onnx_file import OUTPUT, OnnxGraph, metadata_of
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.runs.model_file import ONNX_SUFFIX, is_onnx

OPSET = 17
TOLERANCE = 1e-3
CHECKED_SIZES = (1, 3)
TRACED_SIZE = 2
"""Neither this size nor the traced pictures are checked, so that a baked-in one is noticed."""


def export(model: AntiSpoofingModule, path: Path) -> float:
    """Write `path` if its scores agree with the checkpoint's, and return the largest difference."""
    if not is_onnx(path):
        raise InputError(f"The exported file's name must end in {ONNX_SUFFIX}, unlike {path}.")
    model = model.cpu().eval()
    with atomic(path) as temporary:
        _trace(model, temporary)
        graph = onnx.load(temporary)
        onnx.helper.set_model_props(graph, metadata_of(model))
        onnx.save(graph, temporary)
        difference = _largest_difference(model, OnnxGraph(temporary))
        if not difference <= TOLERANCE:  # NaN fails too.
            raise InputError(
                f"The exported scores differ from the checkpoint's by {difference:.2g}, more than "
                f"{TOLERANCE}, so nothing was written. A forward pass that branches on its input's "
                "values or size cannot be exported."
            )
    return difference


class _Pipeline(nn.Module):
    """The views and the model, taking the arrays in the order of `names`."""

    def __init__(self, model: AntiSpoofingModule, names: list[str]) -> None:
        super().__init__()
        self.model, self.views, self.names = model, model.inputs.views, names

    def forward(self, *arrays: Tensor) -> Tensor:
        return self.model(self.views(dict(zip(self.names, arrays, strict=True)))).logits


def _trace(model: AntiSpoofingModule, path: Path) -> None:
    steps = model.inputs.window and min(TRACED_SIZE, model.inputs.window)
    batch = _batch(_sample_items(model.inputs, seed=0), TRACED_SIZE, steps)
    names = [name for name, array in batch.items() if array.dtype == torch.uint8]
    axes = {0: "batch", 1: "steps"} if steps else {0: "batch"}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # What the tracer fears is then checked by running it.
        try:
            torch.onnx.export(
                _Pipeline(_with_affine_norms(model), names).eval(),
                tuple(batch[name] for name in names),
                path,
                input_names=names,
                output_names=[OUTPUT],
                dynamic_axes=dict.fromkeys([*names, OUTPUT], axes),
                opset_version=OPSET,
                dynamo=False,  # The newer exporter fixes a recurrent layer's sequence length.
            )
        except (RuntimeError, KeyError) as error:
            cause = f"{type(error).__name__}: {str(error)[:300]}"
            raise InputError(f"Cannot export this model from {names} alone. {cause}") from error


def _with_affine_norms(model: AntiSpoofingModule) -> AntiSpoofingModule:
    """An equivalent copy. ONNX needs a batch norm's scale and shift, even where they do nothing."""
    model = copy.deepcopy(model)
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d) and not norm.affine:
            norm.weight = nn.Parameter(torch.ones(norm.num_features))
            norm.bias = nn.Parameter(torch.zeros(norm.num_features))
    return model


@torch.no_grad()
def _largest_difference(model: AntiSpoofingModule, graph: OnnxGraph) -> float:
    items, window = _sample_items(model.inputs, seed=1), model.inputs.window
    differences = []
    for size in CHECKED_SIZES:
        for steps in sorted({1, window}) if window else [None]:
            batch = _batch(items, size, steps)
            expected, got = model.score(model.inputs.views(batch))[..., 0], graph(batch)
            fits = got.shape == expected.shape
            differences.append(float((got - expected).abs().max()) if fits else np.inf)
    return float(np.max(differences))


def _batch(items: list[Item], size: int, steps: int | None) -> Batch:
    return next(batches_of(items[: size * (steps or 1)], steps, size))


def _sample_items(inputs: Inputs, seed: int) -> list[Item]:
    """Crops or segments of a public-domain portrait, each framed and lit differently."""
    inputs.product.check()
    portrait, random = astronaut()[:256, 100:356], np.random.default_rng(seed)
    items = []
    for _ in range(max(CHECKED_SIZES) * (inputs.window or 1)):
        lit = (portrait * random.uniform(0.4, 1, 3)).astype(np.uint8)
        frames = [lit, np.roll(lit, random.integers(1, 6), axis=1)]
        left, top, side = random.uniform(60, 100, 3)
        clip = replace(clip_of(frames), boxes=[(left, top, side, side)])
        items.append(extract(clip, [inputs.product])[0].items[0])
    return items
