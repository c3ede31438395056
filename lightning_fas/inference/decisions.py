"""What a Detector answers, and how that is made from the scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from data_modules.catalog.records import LIVE, Box
from data_modules.errors import InputError
from data_modules.faces.crops import Quality
from data_modules.media.products import Item, join_notes
from lightning_fas.inference.doubts import judge, typical_quality


@dataclass(frozen=True)
class Face:
    """One face in one frame, and its own score."""

    frame: int
    box: Box
    score: float
    person: int
    """0 for the person whom the decision is about. Any others count from 1."""


@dataclass(frozen=True)
class Decision:
    """`decision` is live, attack, unsure, no_face or unreadable. It is true only for live."""

    score: float | None
    threshold: float
    decision: str
    reason: str = ""
    frame: int | None = None
    """The first frame in which the face was found; in a stream, the frame that this answers."""
    box: Box | None = None
    """The face there: x, y, width and height, in pixels."""
    faces: tuple[Face, ...] = field(default=(), repr=False)
    """Every face that was scored. A model that scores whole frames has none."""

    def __bool__(self) -> bool:
        return self.decision == LIVE


def decision_on(
    people: Sequence[Sequence[Item]], scores: Sequence[float], threshold: float, note: str
) -> Decision:
    """Judge the first person by `scores`. Items of a model that crops hold their own `score`."""
    if not math.isfinite(score := float(np.mean(scores))):
        raise InputError("The model gives no finite score. Its weights may be damaged.")
    others = [float(np.mean([float(item["score"]) for item in items])) for items in people[1:]]
    decision, why = judge(typical_quality(people[0]), scores, others, threshold)
    faces = tuple(
        Face(*_place(item), float(item["score"]), person)
        for person, items in enumerate(people)
        for item in items
        if "score" in item
    )
    return Decision(score, threshold, decision, join_notes(why, note), *_place(people[0][0]), faces)


def without_face(exposure: float, threshold: float) -> Decision:
    return Decision(None, threshold, *judge(Quality(exposure), [math.nan], (), threshold))


def _place(item: Item) -> tuple[int, Box]:
    return int(item["frame"]), tuple(item["box"].tolist())
