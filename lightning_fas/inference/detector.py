"""A model, its preprocessing and its threshold, as one callable."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from data_modules.catalog.records import Box
from data_modules.errors import InputError, UnreadableError
from data_modules.faces.crops import FaceCrops, Faces
from data_modules.media.products import UNREADABLE, Item, Product, extract, join_notes
from lightning_fas.inference.decisions import Decision, decision_on, without_face
from lightning_fas.inference.media import Media, Picture, as_clip
from lightning_fas.inference.onnx_file import GraphCrops, OnnxModel
from lightning_fas.inference.streams import Stream
from lightning_fas.runs.formats import is_onnx

if TYPE_CHECKING:
    from data_modules.transforms.views import Batch
    from lightning_fas.modules.scoring import ScoringModule

FACE_CHECK = FaceCrops(size=16, frames=1)
SIMULATED_MODEL = "The model was trained on simulated data."


@dataclass(frozen=True)
class ExtractedFaces(Faces):
    """A model's crops or segments, and in `faces` the face crops of the person whom they show."""

    faces: Sequence[Item] = ()
    exposure: float = 0.0
    """Of the first frame, if there is no face."""


class Detector:
    """`Detector.load("model.onnx")("clip.mp4").decision`. Nothing is cached or written.

    It keeps nothing between calls, so threads and forked workers may share one.
    """

    def __init__(self, model: "ScoringModule | OnnxModel", simulated: bool = False) -> None:
        """`simulated` says that the model was trained on simulated data."""
        self.model: Any = model
        self.scorer: Any = model
        if not isinstance(model, OnnxModel):
            from lightning_fas.inference.torch_model import TorchModel

            self.scorer = TorchModel(model)
        self.simulated, self._process = simulated, os.getpid()
        self.crops = _face_crops(self.scorer.product)
        self.products = list(dict.fromkeys([self.scorer.product, self.crops]))
        for product in self.products:
            product.check()

    @classmethod
    def load(
        cls, path: str | Path, device: str | None = None, trust: Collection[str] = ()
    ) -> "Detector":
        """Load a checkpoint onto `device`, by default a GPU if there is one, or an ONNX file."""
        if is_onnx(path):
            if device not in (None, "cpu"):
                raise InputError(f"An ONNX file runs on the CPU. For '{device}', use model.ckpt.")
            exported = OnnxModel(Path(path))
            return cls(exported, exported.simulated)
        from lightning_fas.inference.torch_model import load_onto

        model = load_onto(path, device, trust)
        return cls(model, model.training_record.training["simulated"])

    def __call__(self, media: Media, box: Box | None = None) -> Decision:
        """Judge a path, a file's bytes, a Pillow image, an RGB array, or a sequence of pictures.

        With a `box` (x, y, width and height), only that face is judged and none is searched for.
        """
        try:
            return self.decide(self.extract(media, box))
        except UnreadableError as error:
            return Decision(None, self.model.threshold, UNREADABLE, str(error))

    def stream(self, frames: Iterable[Picture], every: int = 10) -> Iterator[Decision]:
        """A decision for each frame as it comes. A steady face is scored once in `every` frames."""
        if len(self.products) > 1:
            raise InputError("Only a model that crops faces can stream. Give this one whole clips.")
        if isinstance(frames, str | bytes | os.PathLike):
            raise InputError("Give stream the frames. For a video file, use predict --stream.")
        if every < 1:
            raise InputError(f"every must be at least 1, not {every}.")
        self._survive_fork()
        return map(Stream(self.crops, self._scored, self.model.threshold, every).decide, frames)

    def extract(self, media: Media, box: Box | None = None) -> ExtractedFaces:
        """The model's crops or segments; none if there is no face."""
        self._survive_fork()
        clip = as_clip(media, box)
        entries = extract(clip, self.products)
        entry, faces = entries[0], entries[-1]
        if not faces.items:
            first = [frame for _, frame in islice(clip.frames(lambda _: True), 1)]
            return ExtractedFaces([], exposure=max(map(self.crops.exposure, first), default=0))
        crowded = faces is not entry and faces.items[0]["crowded"]
        note = join_notes("several faces; scored the whole frame" * bool(crowded), entry.note)
        others = entry.others if isinstance(entry, Faces) else ()
        return ExtractedFaces(entry.items, join_notes(note, clip.note), others, faces.items)

    def decide(self, entry: ExtractedFaces) -> Decision:
        """Score what `extract` gave, and hold it against the threshold."""
        if not entry.items:
            return without_face(entry.exposure, self.model.threshold)
        own = self._scored(entry.items)
        person = own if entry.faces is entry.items else entry.faces
        people = [person, *map(self._scored, entry.others)]
        scores = [float(item["score"]) for item in own]
        return decision_on(people, scores, self.model.threshold, entry.note)

    def other_scores(self, entry: ExtractedFaces) -> Iterator[float]:
        """The score of each further person."""
        return (float(self.item_scores(items).mean(dtype=np.float64)) for items in entry.others)

    def batches(self, items: Sequence[Item]) -> Iterator["Batch"]:
        """`items` as a checkpoint's model reads them, exactly as in testing."""
        return self.scorer.batches(items)

    def item_scores(self, items: Sequence[Item]) -> np.ndarray:
        """The logit of each crop or segment."""
        return self.scorer.item_scores(items)

    def _scored(self, items: Sequence[Item]) -> list[Item]:
        scores = self.item_scores(items)
        return [item | {"score": score} for item, score in zip(items, scores, strict=True)]

    def _survive_fork(self) -> None:
        """Torch would wait for ever for threads that stayed behind in the parent process."""
        if os.getpid() != self._process and not isinstance(self.crops, GraphCrops):
            import torch

            torch.set_num_threads(1)


def face_crops_of(model: "ScoringModule") -> FaceCrops:
    return _face_crops(model.inputs.product)


def _face_crops(product: Product) -> FaceCrops:
    """A model's own crops. One that scores whole frames, which may hold no one, gets a check."""
    return product if isinstance(product, FaceCrops) else FACE_CHECK
