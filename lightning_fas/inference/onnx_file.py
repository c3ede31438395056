"""An exported model: its metadata, and running it. No class named in the file is imported."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data_modules.errors import InputError
from data_modules.faces import MTCNN, FaceCrops
from data_modules.inputs import Inputs
from data_modules.media.products import Product
from data_modules.segments import Segments
from data_modules.transforms.augmentation import Augmentation
from data_modules.transforms.views import Batch, Views
from lightning_fas.modules.checkpoint import check_version
from lightning_fas.modules.scoring import ScoringModule
from lightning_fas.runs.model_file import OUR_DETECTORS

FORMAT_VERSION = 1
OUTPUT = "score"
NEEDED = ("threshold", "product", "settings", "window", "simulated")
"""Other tools may add metadata of their own, which need not be JSON."""
PRODUCTS: dict[str, type[Product]] = {"FaceCrops": FaceCrops, "Segments": Segments}


def metadata_of(model: ScoringModule) -> dict[str, str]:
    """What must travel with the graph. Every value is JSON."""
    product: Any = model.inputs.product
    settings, training = dict(vars(product)), model.training_record.training
    if (detector := settings.pop("detector", None)) not in (None, MTCNN()):
        settings["detector"] = detector.spec
    facts = {
        "format_version": FORMAT_VERSION,
        "threshold": model.threshold,
        "product": type(product).__name__,
        "settings": settings,
        "window": model.inputs.window,
        **{k: training.get(k) for k in ("recipe", "model_id", "simulated", "calibration")},
    }
    return {key: json.dumps(value, default=str) for key, value in facts.items()}


class OnnxGraph:
    """An ONNX file on the CPU: a batch's uint8 arrays -> (B,) or (B, T) logits."""

    def __init__(self, path: Path) -> None:
        import onnxruntime  # A checkpoint's user need not wait for it.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        content = path.read_bytes()
        try:
            self.session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no other base.
            raise InputError(f"{path} is damaged, or is not an ONNX model: {error}") from error
        self.metadata: dict[str, str] = self.session.get_modelmeta().custom_metadata_map

    def __call__(self, batch: Batch) -> Tensor:
        feed = {each.name: batch[each.name].numpy() for each in self.session.get_inputs()}
        try:
            return torch.from_numpy(self.session.run([OUTPUT], feed)[0])
        except Exception as error:
            raise InputError(f"onnxruntime cannot run the exported model: {error}") from error


class OnnxModel(ScoringModule):
    """A file written by `export`, standing in for its checkpoint. It can only score."""

    def __init__(self, path: Path) -> None:
        graph = OnnxGraph(path)
        try:
            check_version(path, int(graph.metadata["format_version"]), FORMAT_VERSION)
            facts = {key: json.loads(graph.metadata[key]) for key in NEEDED}
            super().__init__(Inputs(_product(facts), _NoViews(), window=facts["window"]))
            self.threshold, self.simulated = float(facts["threshold"]), bool(facts["simulated"])
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InputError(f"{path} lacks the metadata that export writes.") from None
        self.graph = graph

    def score(self, batch: Batch) -> Tensor:
        if "length" not in batch:
            return self.graph(batch)[:, None]
        # The graph takes no padding, so windows of each length go through it together.
        arrays = dict(batch)
        lengths = arrays.pop("length")
        scores = torch.zeros(len(lengths), self.inputs.window or 1)
        for length in set(lengths.tolist()):
            rows = lengths == length
            scores[rows, :length] = self.graph({k: v[rows, :length] for k, v in arrays.items()})
        return scores[..., None]


class _NoViews(Views):
    """The graph makes its own."""

    def forward(self, batch: Batch, augmentation: Augmentation | None = None) -> Batch:
        return batch


def _product(facts: dict[str, Any]) -> Product:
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
    return PRODUCTS[facts["product"]](**settings)
