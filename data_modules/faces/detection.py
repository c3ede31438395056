"""Face detectors: the base of your own, and MTCNN, run coarse to fine."""

from functools import cache
from inspect import signature
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn

from data_modules.catalog.records import Box
from data_modules.media.images import halve_towards, resize
from data_modules.storage.downloads import verified

SHA256 = {
    "pnet": "a2a71925e0b9996a42f63e47efc1ca19043e69558b5c523b978d611dfae49c8f",
    "rnet": "bbb937de72efc9ef83b186c49f5f558467a1d7e3453a8ece0d71a886633f6a86",
    "onet": "165bfbe42940416ccfb977545cf0e976d5bf321f67083ae2aaaa5c764280118d",
}
THRESHOLDS = (0.6, 0.7, 0.8)
PYRAMID_FACTOR = 0.709

# (short side to shrink to, smallest face in pixels at that size, border to add)
QUICK = (240, 30, 0)
SMALL_FACES = (480, 24, 0)
TIGHT_CROP = (96, 48, 32)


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
        load_networks()

    def __call__(self, image: np.ndarray, thorough: bool = True) -> list[Box]:
        doubtful: list[Box] = []
        for settings in (QUICK, SMALL_FACES, TIGHT_CROP) if thorough else (QUICK,):
            found = _run(image, *settings)
            if sure := [box for box, confidence in found if confidence >= self.confident]:
                return sure
            doubtful = doubtful or [box for box, _ in found]
        return doubtful


@cache
def load_networks() -> list[nn.Module]:
    import facenet_pytorch as mtcnn  # Slow, and not needed once the cache is full.

    # The weights are in a legacy format that recent torch refuses to load safely. Their hashes
    # are checked instead.
    folder = Path(mtcnn.__file__).parent / "data"
    networks = []
    for name, build in (("pnet", mtcnn.PNet), ("rnet", mtcnn.RNet), ("onet", mtcnn.ONet)):
        with torch.random.fork_rng(devices=[]):
            network = build(pretrained=False)
        file = verified(folder / f"{name}.pt", SHA256[name])
        network.load_state_dict(torch.load(file, weights_only=False))
        networks.append(network.eval().to(memory_format=torch.channels_last))
    return networks


def _run(image: np.ndarray, side: int, min_face: int, border: int) -> list[tuple[Box, float]]:
    from facenet_pytorch.models.utils.detect_face import detect_face

    height, width = image.shape[:2]
    scale = min(side / min(height, width), 4 * side / max(height, width), 2)
    if min(height, width) * scale <= min_face:
        return []
    small = halve_towards(image, min(height, width) * scale)
    small = resize(small, round(width * scale), round(height * scale))
    small = cv2.copyMakeBorder(small, border, border, border, border, cv2.BORDER_CONSTANT)
    with torch.inference_mode():
        rows = detect_face(small, min_face, *load_networks(), THRESHOLDS, PYRAMID_FACTOR, "cpu")
    found = []
    for *corners, confidence in rows[0][0]:
        left, top, right, bottom = ((float(value) - border) / scale for value in corners)
        found.append(((left, top, right - left, bottom - top), float(confidence)))
    return sorted(found, key=lambda face: -face[0][2] * face[0][3])
