"""Following a face from frame to frame, for as long as it looks the same."""

import cv2
import numpy as np

from data_modules.catalog.records import Box
from data_modules.media.images import halve_towards, resize

HEIGHT = 40
"""Frames are shrunk until the face is so many pixels high."""
REACH = 12
"""How many of those pixels it may move from one frame to the next."""
MOST_CHANGE = 0.3
"""The root mean square difference of its colours, as a share of their standard deviation."""


class Tracker:
    """Finds the face in `box` of an (H, W, 3) uint8 `frame` again in later frames."""

    def __init__(self, frame: np.ndarray, box: Box) -> None:
        self.shape, self.box = frame.shape, box
        self.scale = min(1, HEIGHT / box[3])
        small = self._shrunk(frame)
        corners = np.array([box[:2], np.add(box[:2], box[2:])]) * self.scale
        self.corner = corners[0].astype(int).clip(0, np.array(small.shape[1::-1]) - 1)
        left, top = self.corner
        right, bottom = np.maximum(corners[1], self.corner + 1).astype(int)
        self.face = small[top:bottom, left:right]

    def follow(self, frame: np.ndarray) -> Box | None:
        """The face's new box. None if it has gone, or its shape, size or colours have changed."""
        if frame.shape != self.shape or not self.change(frame) <= MOST_CHANGE:
            return None
        return self.box

    def change(self, frame: np.ndarray) -> float:
        """Move the box to the best match nearby, and say how much that differs from the face."""
        left, top = start = (self.corner - REACH).clip(min=0)
        right, bottom = self.corner + self.face.shape[1::-1] + REACH
        nearby = self._shrunk(frame)[top:bottom, left:right]
        squares, _, place, _ = cv2.minMaxLoc(cv2.matchTemplate(nearby, self.face, cv2.TM_SQDIFF))
        x, y = (self.box[:2] + (start + place - self.corner) / self.scale).tolist()
        self.corner, self.box = start + place, (x, y, *self.box[2:])
        contrast = max(1, self.face.std((0, 1)).mean())
        return float(np.sqrt(max(0, squares) / self.face.size) / contrast)

    def is_at(self, box: Box) -> bool:
        """Whether the middle of the followed face lies in `box`."""
        middle = np.add(self.box[:2], np.divide(self.box[2:], 2)) - box[:2]
        return bool(((middle >= 0) & (middle <= box[2:])).all())

    def _shrunk(self, frame: np.ndarray) -> np.ndarray:
        height, width = (max(1, round(side * self.scale)) for side in frame.shape[:2])
        small = resize(halve_towards(frame, min(height, width)), width, height)
        return cv2.GaussianBlur(small, (0, 0), 1)  # A move of half a pixel then changes little.
