"""Choosing a model's graph, and writing it only if it agrees with the model."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from data_modules.errors import InputError
from data_modules.faces import MTCNN, FaceCrops
from data_modules.loading.loaders import batches_of
from data_modules.storage.files import atomic
from lightning_fas.inference.export import crops_graph, frame_graph
from lightning_fas.inference.export.int8 import quantise
from lightning_fas.inference.export.samples import first_items, sample_clips
from lightning_fas.inference.export.tracing import Pipeline
from lightning_fas.inference.onnx_file import CROPS_VERSION, FRAME_VERSION, OnnxGraph
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.runs.formats import ONNX_SUFFIX, is_onnx

log = logging.getLogger(__name__)

INT8_SHARE = 0.05
"""How far int8 may move scores on average, as a share of the dev scores' standard deviation."""
CALIBRATION_FACES = 4


@dataclass(frozen=True)
class Exported:
    takes_frames: bool
    precision: str
    difference: float
    """The largest from the model's scores, on sample faces."""


def export(
    model: AntiSpoofingModule, path: Path, crops: bool = False, float32: bool = False
) -> Exported:
    """Write `path`: from a frame to a decision, or with `crops` from crops to scores.

    A model that does not crop keeps its inputs. In the first graph a transformer's linear layers
    are int8, unless that moves its scores too far or `float32` is set.
    """
    if not is_onnx(path):
        raise InputError(f"The exported file's name must end in {ONNX_SUFFIX}, unlike {path}.")
    model, product = model.cpu().eval(), model.inputs.product
    whole = not crops and type(product) is FaceCrops and not model.inputs.window
    if whole and type(detector := vars(product)["detector"]) is not MTCNN:
        raise InputError(
            f"Only MTCNN can go into the file, and this model's faces are found by "
            f"{type(detector).__name__}. Add --crops, and find them with that yourself."
        )
    kind = frame_graph if whole else crops_graph
    with atomic(path) as temporary:

        def write(pipeline: Pipeline, precision: str) -> np.ndarray:
            graph = kind.build(pipeline)
            onnx.helper.set_model_props(graph, _metadata(model, whole, precision))
            temporary.write_bytes(graph.SerializeToString())
            return kind.differences(model, OnnxGraph(temporary))

        dev = model.training_record.dev.get("")
        if whole and not float32 and dev and (fast := _in_int8(model)):
            moved = write(fast, "int8")
            allowed = INT8_SHARE * np.nanstd(dev.values)
            if moved.mean() <= allowed:
                return Exported(whole, "int8", float(moved.max()))
            log.info(
                f"Int8 would move this model's scores by {moved.mean():.2g}, more than "
                f"{allowed:.2g}, so it stays in float32."
            )
        difference = float(write(Pipeline(model), "float32").max())
        if not difference <= kind.TOLERANCE:  # NaN fails too.
            raise InputError(
                f"The exported scores differ from the checkpoint's by {difference:.2g}, more than "
                f"{kind.TOLERANCE}, so nothing was written. A forward pass that branches on its "
                "input's values or size cannot be exported."
            )
    return Exported(whole, "float32", difference)


def _in_int8(model: AntiSpoofingModule) -> Pipeline | None:
    pipeline = Pipeline(model)
    items = first_items(sample_clips(CALIBRATION_FACES, unseen=False), model.inputs.product)
    [batch] = batches_of(items, None, len(items))
    return pipeline if quantise(pipeline, lambda: pipeline(batch)) else None


def _metadata(model: AntiSpoofingModule, whole: bool, precision: str) -> dict[str, str]:
    """What must travel with the graph. Every value is JSON."""
    product: Any = model.inputs.product
    settings, training = dict(vars(product)), model.training_record.training
    if (detector := settings.pop("detector", None)) not in (None, MTCNN()):
        settings["detector"] = detector.spec
    facts = {
        "format_version": FRAME_VERSION if whole else CROPS_VERSION,
        "threshold": model.threshold,
        "precision": precision,
        "product": type(product).__name__,
        "settings": settings,
        "window": model.inputs.window,
        **{k: training.get(k) for k in ("recipe", "model_id", "simulated", "calibration")},
    }
    return {key: json.dumps(value, default=str) for key, value in facts.items()}
