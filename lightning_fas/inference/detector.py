"""A model, its preprocessing and its threshold, as one callable."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from data_modules.cache.preparation import NO_FACE, UNREADABLE
from data_modules.catalog.records import ATTACK, LIVE, Box
from data_modules.errors import InputError, UnreadableError
from data_modules.faces import FaceCrops
from data_modules.faces.crops import Faces
from data_modules.faces.quality import exposure_of
from data_modules.loading.loaders import batches_of
from data_modules.media.clips import Clip, clip_of, open_clip
from data_modules.media.products import Item, extract, join_notes
from data_modules.transforms.views import Batch
from lightning_fas.inference.doubts import LEAST_EXPOSURE, TOO_DARK, UNSURE, doubt
from lightning_fas.inference.onnx_file import OnnxModel
from lightning_fas.modules.gathering import video_mean, without_padding
from lightning_fas.modules.scoring import ScoringModule
from lightning_fas.runs.model_file import is_onnx, load_model

Media = str | Path | np.ndarray | Sequence[np.ndarray] | Clip

BATCH_SIZE = 8
FACE_CHECK = FaceCrops(size=16, frames=1)
SIMULATED_MODEL = "The model was trained on simulated data."


@dataclass(frozen=True)
class Decision:
    """`decision` is live, attack, unsure, no_face or unreadable; the last two have no score."""

    score: float | None
    threshold: float
    decision: str
    reason: str = ""
    frame: int | None = None
    """The first frame in which the face was found."""
    box: Box | None = None
    """The face there: x, y, width and height, in pixels."""


@dataclass(frozen=True)
class ExtractedFaces(Faces):
    """A model's crops or segments, and in `faces` the face crops of the person whom they show."""

    faces: Sequence[Item] = ()


class Detector:
    """`Detector.load("model.ckpt")("clip.mp4").decision`. Nothing is cached or written."""

    def __init__(self, model: ScoringModule, simulated: bool = False) -> None:
        """`simulated` says that the model was trained on simulated data."""
        self.model, self.simulated = model.eval().to_channels_last(), simulated
        self.products = list(dict.fromkeys([model.inputs.product, face_crops_of(model)]))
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
        model = load_model(path, trust)
        try:
            model.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"Cannot use the device '{device}': {error}") from error
        return cls(model, model.training_record.training["simulated"])

    def __call__(self, media: Media) -> Decision:
        """Judge a file, an (H, W, 3) uint8 RGB image, or a sequence of such frames."""
        try:
            return self.decide(self.extract(media))
        except UnreadableError as error:
            return Decision(None, self.model.threshold, UNREADABLE, str(error))

    def extract(self, media: Media) -> ExtractedFaces:
        """The model's crops or segments; none if there is no face."""
        clip = as_clip(media)
        entries = extract(clip, self.products)
        entry, faces = entries[0], entries[-1]
        if not faces.items:
            first = (frame for _, frame in islice(clip.frames(lambda _: True), 1))
            return ExtractedFaces(
                [], TOO_DARK * any(exposure_of(f) < LEAST_EXPOSURE for f in first)
            )
        crowded = faces is not entry and faces.items[0]["crowded"]
        note = join_notes("several faces; scored the whole frame" * bool(crowded), entry.note)
        others = entry.others if isinstance(entry, Faces) else ()
        return ExtractedFaces(entry.items, join_notes(note, clip.note), others, faces.items)

    def decide(self, entry: ExtractedFaces) -> Decision:
        """Score what `extract` gave, and hold it against the threshold."""
        threshold = self.model.threshold
        if not entry.items:
            return Decision(None, threshold, NO_FACE, join_notes("no face was found", entry.note))
        scores = self.item_scores(entry.items)
        if not math.isfinite(score := float(video_mean(scores))):
            raise InputError("The model gives no finite score. Its weights may be damaged.")
        why = doubt(entry.faces, scores, self.other_scores(entry), threshold)
        decision = UNSURE if why else LIVE if score >= threshold else ATTACK
        frame, box = int(entry.faces[0]["frame"]), tuple(entry.faces[0]["box"].tolist())
        return Decision(score, threshold, decision, join_notes(why, entry.note), frame, box)

    def other_scores(self, entry: ExtractedFaces) -> Iterator[float]:
        """The score of each further person, computed when it is asked for."""
        return (float(video_mean(self.item_scores(items))) for items in entry.others)

    def batches(self, items: Sequence[Item]) -> Iterator[Batch]:
        """`items` as the model reads them, exactly as in testing."""
        inputs, device = self.model.inputs, self.model.device
        for batch in batches_of(items, inputs.window, BATCH_SIZE):
            yield inputs.views({name: values.to(device) for name, values in batch.items()})

    @torch.no_grad()
    def item_scores(self, items: Sequence[Item]) -> np.ndarray:
        """The logit of each crop or segment."""
        rows = [without_padding(batch, self.model.score(batch)) for batch in self.batches(items)]
        return torch.cat(rows)[:, 0].cpu().numpy()


def face_crops_of(model: ScoringModule) -> FaceCrops:
    """The model's own crops. One that scores whole frames, which may hold no one, gets a check."""
    return model.inputs.product if isinstance(model.inputs.product, FaceCrops) else FACE_CHECK


def as_clip(media: Media) -> Clip:
    if isinstance(media, Clip):
        return media
    if isinstance(media, str | Path):
        return open_clip([Path(media)])
    frames = [media] if isinstance(media, np.ndarray) and media.ndim < 4 else list(media)
    frames = [np.ascontiguousarray(frame) for frame in frames]
    if not frames or any(f.dtype != np.uint8 or f.shape[2:] != (3,) or not f.size for f in frames):
        raise InputError("Give a path, an (H, W, 3) uint8 RGB array, or a sequence of such arrays.")
    return clip_of(frames)
