"""Running an exported model, without torch. No class named in the file is imported."""

import ctypes
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from data_modules.catalog.records import Box
from data_modules.cores import usable_cores
from data_modules.errors import InputError, check_version
from data_modules.faces import MTCNN, FaceCrops
from data_modules.media.products import Item, Product
from data_modules.segments import Segments
from lightning_fas.runs.formats import OUR_DETECTORS

CROPS_VERSION, FRAME_VERSION = 1, 2
"""The format of a graph that takes crops or segments, and of one that takes a frame."""
FRAME, SCORE = "frame", "score"
GIVEN, PASSES = "given_boxes", "passes"
"""Constants in a graph that takes a frame: boxes to start from, and how many passes to search."""
NEEDED = ("threshold", "product", "settings", "window", "simulated")
"""Other tools may add metadata of their own, which need not be JSON."""
PRODUCTS: dict[str, type[Product]] = {"FaceCrops": FaceCrops, "Segments": Segments}
BATCH_SIZE = 8
MOST_THREADS = 8
LARGE_INPUT = 2**23
"""After an input of more bytes, such as a photo's, onnxruntime must give its memory back."""


def _as_inputs() -> bytes:
    """An ONNX message that, appended to a file's, makes `GIVEN` and `PASSES` optional inputs.

    As such in the file, they would make onnxruntime warn every program that opens it. The message
    is spelt out because importing onnx takes half a second.
    """

    def field(number: int, content: bytes) -> bytes:
        return bytes([number << 3 | 2, len(content)]) + content

    def declared(name: str, element_type: int) -> bytes:
        return field(1, name.encode()) + field(2, field(1, bytes([1 << 3, element_type])))

    graph, graph_input, float64, int64 = 7, 11, 11, 7
    inputs = (declared(GIVEN, float64), declared(PASSES, int64))
    return field(graph, b"".join(field(graph_input, each) for each in inputs))


class OnnxGraph:
    """An ONNX file on the CPU."""

    def __init__(self, path: Path) -> None:
        content = path.read_bytes()
        self._content = content + _as_inputs() if GIVEN.encode() in content else content
        self._sessions: dict[int, Any] = {}
        try:
            self.inputs = [each.name for each in self.session.get_inputs()]
        except Exception as error:  # Its errors share no other base.
            raise InputError(f"{path} is damaged, or is not an ONNX model: {error}") from error
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map

    @property
    def session(self) -> Any:
        """This process's own, since a session's threads do not survive a fork."""
        import onnxruntime

        if os.getpid() not in self._sessions:
            for inherited in self._sessions.values():  # Closing one would wait for those threads.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
            options, asked = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
            threads = int(asked) if asked.isdecimal() else min(MOST_THREADS, usable_cores())
            options.intra_op_num_threads, options.log_severity_level = threads, 3
            session = onnxruntime.InferenceSession(self._content, options, ["CPUExecutionProvider"])
            self._sessions.setdefault(os.getpid(), session)
        return self._sessions[os.getpid()]

    def __call__(self, feed: Mapping[str, np.ndarray], *outputs: str) -> list[np.ndarray]:
        import onnxruntime

        options = onnxruntime.RunOptions()
        if FRAME in feed and feed[FRAME].nbytes > LARGE_INPUT:
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        try:
            return self.session.run(outputs, feed, options)
        except Exception as error:
            raise InputError(f"onnxruntime cannot run the exported model: {error}") from error


@dataclass(frozen=True, kw_only=True)
class GraphCrops(FaceCrops):
    """The graph finds, cuts and scores the faces, so items hold a `score` and no pixels."""

    graph: OnnxGraph = field(repr=False)

    def check(self) -> None:
        """The graph has all that it needs."""

    def faces(self, index: int, frame: np.ndarray, thorough: bool = True) -> list[Item]:
        rows = self._run(frame, [], MTCNN.passes(thorough), "boxes", "scores", "qualities")
        return [
            {SCORE: score, "quality": quality} | self.place(index, box)
            for box, score, quality in zip(*rows, strict=True)
        ]

    def cut(self, frame: np.ndarray, box: Box) -> Item:
        [score], [quality] = self._run(frame, [box], 0, "scores", "qualities")
        return {SCORE: score, "quality": quality}

    def exposure(self, frame: np.ndarray) -> float:
        return float(self._run(frame, [], 0, "exposure")[0])

    def _run(self, frame: np.ndarray, boxes: list[Box], passes: int, *outputs: str) -> list[Any]:
        given = np.array(boxes, np.float64).reshape(-1, 4)
        return self.graph({FRAME: frame, GIVEN: given, PASSES: np.array(passes)}, *outputs)


class OnnxModel:
    """A file written by `export`, standing in for its checkpoint. It can only score."""

    def __init__(self, path: Path) -> None:
        self.graph = graph = OnnxGraph(path)
        try:
            check_version(path, int(graph.metadata["format_version"]), FRAME_VERSION)
            facts = {key: json.loads(graph.metadata[key]) for key in NEEDED}
            self.product, self.window = _product(facts, graph), facts["window"]
            self.threshold, self.simulated = float(facts["threshold"]), bool(facts["simulated"])
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InputError(f"{path} lacks the metadata that export writes.") from None

    def item_scores(self, items: Sequence[Item]) -> np.ndarray:
        if isinstance(self.product, GraphCrops):
            return np.array([item[SCORE] for item in items])
        scores, step = [], self.window or BATCH_SIZE
        for run in (items[start : start + step] for start in range(0, len(items), step)):
            feed = {name: np.stack([item[name] for item in run]) for name in self.graph.inputs}
            if self.window:  # A batch of one window, as the graph takes no padding.
                feed = {name: array[None] for name, array in feed.items()}
            scores.append(self.graph(feed, SCORE)[0].ravel())
        return np.concatenate(scores)


def _product(facts: dict[str, Any], graph: OnnxGraph) -> Product:
    settings: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in facts["settings"].items()
    }
    detector = settings.pop("detector", None)
    for name in (facts["product"], *([detector["class_path"]] if detector else [])):
        if name not in (*PRODUCTS, *OUR_DETECTORS):
            raise InputError(
                f"This model is fed by {name}, which an ONNX file may not import. Use its "
                "model.ckpt, or prepare the arrays yourself and call onnxruntime."
            )
    if detector:
        settings["detector"] = MTCNN(**detector["init_args"])
    if graph.inputs == [FRAME]:
        return GraphCrops(**settings, graph=graph)
    return PRODUCTS[facts["product"]](**settings)
