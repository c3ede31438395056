"""The graph from uint8 crops or segments to logits, for those who find the faces themselves."""

import numpy as np
import onnx
import torch

from data_modules.loading.loaders import batches_of
from data_modules.media.products import Item
from data_modules.transforms.views import Batch
from lightning_fas.inference.export.samples import first_items, sample_clips
from lightning_fas.inference.export.tracing import Pipeline, trace
from lightning_fas.inference.onnx_file import SCORE, OnnxGraph
from lightning_fas.modules import AntiSpoofingModule

TOLERANCE = 1e-3
CHECKED_SIZES = (1, 3)
TRACED_SIZE = 2
"""Neither this size nor the traced pictures are checked, so that a baked-in one is noticed."""


def build(pipeline: Pipeline) -> onnx.ModelProto:
    window = pipeline.model.inputs.window
    steps = window and min(TRACED_SIZE, window)
    batch = _batch(_items(pipeline.model, unseen=False), TRACED_SIZE, steps)
    pixels = {name: array for name, array in batch.items() if array.dtype == torch.uint8}
    axes = {0: "batch", 1: "steps"} if steps else {0: "batch"}
    return trace(
        lambda *arrays: pipeline(dict(zip(pixels, arrays, strict=True))),
        pixels,
        [SCORE],
        dict.fromkeys([*pixels, SCORE], axes),
        pipeline,
    )


@torch.no_grad()
def differences(model: AntiSpoofingModule, graph: OnnxGraph) -> np.ndarray:
    items, window, found = _items(model, unseen=True), model.inputs.window, []
    for size in CHECKED_SIZES:
        for steps in sorted({1, window}) if window else [None]:
            batch = _batch(items, size, steps)
            expected = model.score(model.inputs.views(batch))[..., 0].numpy()
            [got] = graph({name: batch[name].numpy() for name in graph.inputs}, SCORE)
            found.append(np.abs(got - expected).max() if got.shape == expected.shape else np.inf)
    return np.array(found)


def _items(model: AntiSpoofingModule, unseen: bool) -> list[Item]:
    count = max(CHECKED_SIZES) * (model.inputs.window or 1)
    return first_items(sample_clips(count, unseen), model.inputs.product)


def _batch(items: list[Item], size: int, steps: int | None) -> Batch:
    return next(batches_of(items[: size * (steps or 1)], steps, size))
