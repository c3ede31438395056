"""Face detectors: the base of your own, and MTCNN, run coarse to fine."""

from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np

from data_modules.catalog.records import Box

if TYPE_CHECKING:
    from data_modules.faces.cascade import Cascade


class FaceDetector:
    """The base of what `data.detector` names. The model file records its class and arguments.

    Give the constructor plain values only, and keep each in an attribute of the same name.
    """

    def __call__(self, image: np.ndarray, thorough: bool = True) -> list[Box]:
        """The faces in an (H, W, 3) uint8 RGB image, largest first.

        `thorough` is false where a nearby frame was just searched in vain.
        """
        raise NotImplementedError

    def check(self) -> None:
        """Fail now, before any worker starts, if a needed model or library is missing."""

    @property
    def spec(self) -> dict[str, Any]:
        """The `class_path` and `init_args` that build it again."""
        kind = type(self)
        arguments = {name: getattr(self, name) for name in signature(kind).parameters}
        return {"class_path": f"{kind.__module__}.{kind.__name__}", "init_args": arguments}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FaceDetector) and self.spec == other.spec

    def __hash__(self) -> int:
        return hash(type(self))


class MTCNN(FaceDetector):
    """A quick pass finds faces over an eighth of the short side.

    Only if it is sure of none does it look for faces down to a twentieth, and then for one that
    fills the picture.

    Args:
        confident: The confidence at which a face ends the search.
    """

    def __init__(self, confident: float = 0.95) -> None:
        self.confident = confident

    def check(self) -> None:
        self.cascade()

    def __call__(self, image: np.ndarray, thorough: bool = True) -> list[Box]:
        boxes = self.cascade().search(image, self.passes(thorough))
        return [tuple(box) for box in boxes.tolist()]

    def cascade(self) -> "Cascade":
        from data_modules.faces.cascade import Cascade  # An exported model needs no torch.

        return Cascade(self.confident)

    @staticmethod
    def passes(thorough: bool) -> int:
        return 3 if thorough else 1
