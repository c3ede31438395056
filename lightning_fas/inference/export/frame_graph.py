"""The graph from a frame to a decision: the code that Detector runs, traced, and two loops."""

from functools import cache, partial
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx_ir
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx_ir.passes import common
from onnxscript import opset17 as op
from onnxscript import script
from torch import Tensor
from torch.nn.functional import pad

from data_modules.catalog.records import LIVE
from data_modules.faces import MTCNN
from data_modules.faces.cascade import pyramid_level
from data_modules.faces.crops import Quality
from data_modules.faces.cutting import cut_face
from data_modules.faces.pixels import as_tensor
from data_modules.faces.quality import exposure_of
from lightning_fas.inference.doubts import rules
from lightning_fas.inference.export.resizing import ours, resizing_functions
from lightning_fas.inference.export.samples import first_items, sample_clips
from lightning_fas.inference.export.tracing import OPSETS, Pipeline, as_function
from lightning_fas.inference.onnx_file import FRAME, GIVEN, PASSES, SCORE, GraphCrops, OnnxGraph
from lightning_fas.inference.torch_model import TorchModel
from lightning_fas.modules import AntiSpoofingModule

TOLERANCE = 0.02
"""A crop may differ from OpenCV's by one level, in pixels whose value lies midway."""
CHECKED_FACES = 8
IR_VERSION = 8
MEASURES = len(Quality._fields)
OUTPUTS: dict[str, tuple[int, list[int | str]]] = {
    "live": (TensorProto.BOOL, []),
    SCORE: (TensorProto.FLOAT, []),
    "box": (TensorProto.FLOAT, [4]),
    "status": (TensorProto.STRING, []),
    "reason": (TensorProto.STRING, []),
    "boxes": (TensorProto.FLOAT, ["faces", 4]),
    "scores": (TensorProto.FLOAT, ["faces"]),
    "qualities": (TensorProto.FLOAT, ["faces", MEASURES]),
    "exposure": (TensorProto.FLOAT, []),
}


@script(ours)
def whole_path(frame, found, passes, no_scores, no_qualities, statuses, reasons):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
    number = op.Constant(value_int=0)
    go_on = number < passes
    while go_on:
        unsure, found = ours.search(frame, number, found)
        number = number + op.Constant(value_int=1)
        go_on = op.And(unsure, number < passes)
    scores, qualities = op.Identity(no_scores), op.Identity(no_qualities)
    for face in range(op.Gather(op.Shape(found), 0)):
        own_score, own_quality = ours.score_face(frame, op.Gather(found, face))
        scores = op.Concat(scores, own_score, axis=0)
        qualities = op.Concat(qualities, own_quality, axis=0)
    live, score, box, rule, boxes, exposure = ours.decide(frame, found, scores, qualities)
    status, reason = op.Gather(statuses, rule), op.Gather(reasons, rule)
    return live, score, box, status, reason, boxes, scores, qualities, exposure


@script(ours)
def pyramid(sums, scale):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
    go_on, rows = op.Squeeze(scale == scale), op.ConstantOfShape([0, 9])
    while go_on:
        go_on, scale, rows = ours.pyramid_level(sums, scale, rows)
    return rows


def _score_face(pipeline: Pipeline, frame: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
    crops: Any = pipeline.model.inputs.product
    arrays = cut_face(frame, box, crops.size, (crops.margin, *crops.context), crops.exact)
    # With plain numbers for shapes, onnxruntime settles the model's own when it loads the file.
    batch = {name: array.reshape(1, *map(int, array.shape)) for name, array in arrays.items()}
    return pipeline(batch).float().reshape(1), batch["quality"]


def _decide(
    threshold: float, frame: Tensor, found: Tensor, scores: Tensor, qualities: Tensor
) -> tuple[Tensor, ...]:
    """The largest face is the first. A row is added to each list, to stand in if it is empty."""
    exposure, boxes = exposure_of(frame), found.float()
    nobody = pad(exposure[None], (0, MEASURES - 1))
    quality: Any = torch.cat([qualities, nobody[None]])[0].unbind()
    score = pad(scores, (0, 1), value=torch.nan)[0]
    others = pad(scores[1:], (0, 1), value=torch.inf).min()
    holds, decisions, _ = zip(
        *rules(Quality(*quality), score[None].double(), others.double(), threshold), strict=True
    )
    rule = torch.stack(holds).int().argmax(0)
    live = torch.tensor([decision == LIVE for decision in decisions])[rule]
    return live, score, torch.cat([boxes, torch.zeros(1, 4)])[0], rule, boxes, exposure


def _example() -> tuple[Tensor, Tensor]:
    """A frame, and (1, 4) boxes."""
    [clip] = sample_clips(1, unseen=False)
    _, frame = next(clip.frames(lambda _: True))
    return as_tensor(frame), torch.tensor(clip.boxes, dtype=torch.float64)


@cache
def _search_functions(detector: MTCNN) -> list[onnx.FunctionProto]:
    (frame, boxes), cascade = _example(), detector.cascade()
    examples = {FRAME: frame, "number": torch.tensor(0), "doubtful": boxes}
    search = as_function("search", cascade.forward, examples, ["go_on", "found"], cascade)
    sums, scale = frame.int(), torch.tensor([0.1], dtype=torch.float64)
    examples = {"sums": sums, "scale": scale, "rows": torch.zeros(1, 9)}
    level = as_function("pyramid_level", pyramid_level, examples, ["go_on", "next", "more"])
    return [search, level, pyramid.to_function_proto(), *resizing_functions()]


def build(pipeline: Pipeline) -> onnx.ModelProto:
    crops: Any = pipeline.model.inputs.product
    (frame, boxes), threshold = _example(), pipeline.model.threshold
    face = {FRAME: frame, "face": boxes[0]}
    lists = {"found": boxes, "scores": torch.ones(1), "qualities": torch.ones(1, MEASURES)}
    decided = ["live", SCORE, "box", "rule", "boxes", "exposure"]
    functions = [
        whole_path.to_function_proto(),
        *_search_functions(crops.detector),
        as_function("score_face", partial(_score_face, pipeline), face, ["s", "q"], pipeline),
        as_function("decide", partial(_decide, threshold), {FRAME: frame} | lists, decided),
    ]
    _, statuses, reasons = zip(*rules(Quality(0), np.zeros(1), np.float64(0), 0), strict=True)
    constants = {
        GIVEN: np.zeros((0, 4)),
        PASSES: np.array(MTCNN.passes(thorough=True)),
        "no_scores": np.zeros(0, np.float32),
        "no_qualities": np.zeros((0, MEASURES), np.float32),
        "statuses": np.array(statuses, object),
        "reasons": np.array(reasons, object),
    }
    graph = helper.make_graph(
        [helper.make_node(whole_path.name, [FRAME, *constants], list(OUTPUTS), domain=ours.domain)],
        "face_anti_spoofing",
        [helper.make_tensor_value_info(FRAME, TensorProto.UINT8, ["height", "width", 3])],
        [helper.make_tensor_value_info(name, *kind) for name, kind in OUTPUTS.items()],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(
        graph, functions=functions, opset_imports=OPSETS, ir_version=IR_VERSION
    )
    return _flattened(model)


def _flattened(model: onnx.ModelProto) -> onnx.ModelProto:
    """Only standard operators, with every constant at the top, which halves the time to load."""
    model = onnx.inliner.inline_local_functions(model)
    del model.opset_import[1:]
    editable = onnx_ir.from_proto(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(editable)
    common.LiftSubgraphInitializersToMainGraphPass()(editable)
    return onnx_ir.to_proto(editable)


def differences(model: AntiSpoofingModule, graph: OnnxGraph) -> np.ndarray:
    clips = sample_clips(CHECKED_FACES, unseen=True)
    expected = TorchModel(model).item_scores(first_items(clips, model.inputs.product))
    got = [item[SCORE] for item in first_items(clips, GraphCrops(frames=1, graph=graph))]
    return np.abs(got - expected)
