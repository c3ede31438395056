"""Deciding on frames as they come, with a score only as often as the picture calls for one."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from data_modules.errors import UnreadableError
from data_modules.faces.crops import FaceCrops, crowd_note
from data_modules.faces.tracking import Tracker
from data_modules.media.products import NO_FACE, UNREADABLE, Item
from lightning_fas.inference.decisions import Decision, decision_on, without_face
from lightning_fas.inference.doubts import UNSURE
from lightning_fas.inference.media import Picture, as_frame

CHANGING = "the face is changing too fast: hold still"


class Stream:
    """One camera's state. A frame gets an earlier decision only while the face looks as it did.

    Any other frame starts afresh. It is scored, or if the frame before it just was, it is unsure:
    that way no more than every second frame costs a score, however the picture changes.
    """

    def __init__(
        self,
        crops: FaceCrops,
        scored: Callable[[Sequence[Item]], list[Item]],
        threshold: float,
        every: int,
    ) -> None:
        self.crops, self.scored, self.threshold, self.every = crops, scored, threshold, every
        self.recent: deque[Item] = deque(maxlen=crops.frames)
        """The person's latest scored faces, which are judged as a video's are."""
        self.tracker: Tracker | None = None
        self.latest = Decision(None, threshold, NO_FACE)
        self.index = -1
        self.scored_at = self.searched_at = -every - 1

    def decide(self, picture: Picture) -> Decision:
        self.index += 1
        try:
            decision = self._decide(as_frame(picture))
        except UnreadableError as error:
            self.tracker, decision = None, Decision(None, self.threshold, UNREADABLE, str(error))
        return replace(decision, frame=self.index)

    def _decide(self, frame: np.ndarray) -> Decision:
        age = self.index - self.scored_at
        if box := self.tracker and self.tracker.follow(frame):
            if age < self.every:
                return replace(self.latest, box=box)
        else:
            self.tracker = None
            self.recent.clear()
            if age == 1 < self.every:
                return Decision(None, self.threshold, UNSURE, CHANGING)
        self.latest = self._score(frame)
        return self.latest

    def _score(self, frame: np.ndarray) -> Decision:
        # An empty scene gets the slow search for small faces only now and then.
        thorough = self.latest.decision != NO_FACE or self.index - self.searched_at >= self.every
        self.searched_at = self.index if thorough else self.searched_at
        if not (found := self.crops.faces(self.index, frame, thorough)):
            self.tracker = None
            return without_face(self.crops.exposure(frame), self.threshold)
        face, *others = self.scored(found)
        box = tuple(face["box"].tolist())
        if not (self.tracker and self.tracker.is_at(box)):  # Someone else is now the largest.
            self.recent.clear()
        self.recent.append(face)
        # Earlier scores may count against a face, but never lift it over the threshold.
        if float(face["score"]) < self.threshold <= np.mean(self._scores()):
            self.recent = deque([face], self.recent.maxlen)
        self.tracker, self.scored_at = Tracker(frame, box), self.index
        people = [list(self.recent), *([other] for other in others)]
        decision = decision_on(people, self._scores(), self.threshold, crowd_note(len(found)))
        return replace(decision, box=box)

    def _scores(self) -> list[float]:
        return [float(item["score"]) for item in self.recent]
