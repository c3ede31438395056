"""Depth targets for live faces, from MediaPipe's face mesh, which is fetched and verified."""

import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from data_modules.faces.crops import FaceCrops
from data_modules.media.images import resize
from data_modules.media.products import Entry, Item
from data_modules.storage import downloads
from data_modules.storage.files import atomic

MESH_FILE = "face_landmark.tflite"
MESH_PACKAGE, MESH_VERSION = "mediapipe", "0.10.21"
SHA256 = "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814"
MESH_INPUT = 192
MESH_BORDER = 24
"""The mesh was trained on looser crops than ours."""
CANVAS = 128


def face_mesh() -> Path:
    return downloads.verified(downloads.fetch([FaceMesh()])[0], SHA256)


@dataclass(frozen=True)
class FaceMesh:
    """MediaPipe's face mesh, taken from Google's wheel.

    Installing that wheel would downgrade NumPy and add a second OpenCV.
    """

    def __str__(self) -> str:
        return f"the face mesh {MESH_FILE}, from the {MESH_PACKAGE} {MESH_VERSION} wheel"

    def find(self) -> Path | None:
        return path if (path := downloads.models_folder() / MESH_FILE).exists() else None

    def check_reachable(self) -> None:
        once = "--retries", "0", "--timeout", str(downloads.PATIENCE / 2)
        _pip("index", "versions", MESH_PACKAGE, *once, timeout=downloads.PATIENCE)

    def download(self) -> Path:
        path = downloads.models_folder() / MESH_FILE
        with tempfile.TemporaryDirectory() as folder:
            _pip("download", f"{MESH_PACKAGE}=={MESH_VERSION}", "--no-deps", "--dest", folder)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                content = wheel.read(f"mediapipe/modules/face_landmark/{MESH_FILE}")
        with atomic(path) as temporary:
            temporary.write_bytes(content)
        return path


def _pip(*args: str, timeout: float | None = None) -> None:
    # The model is the same in every wheel, so every system asks for the same one.
    command = [sys.executable, "-m", "pip", *args, "--no-input", "--disable-pip-version-check"]
    command += ["--only-binary", ":all:", "--platform", "manylinux_2_28_x86_64"]
    command += ["--python-version", "3.11"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise downloads.SourceError(downloads.SILENT) from None
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
        raise downloads.SourceError(f"pip cannot get it from its index ({cause})")


@dataclass(frozen=True)
class DepthMaps:
    """One item for each of `crops`: `depth` (size, size) float32 in 0–1, and `has_depth`."""

    crops: FaceCrops
    size: int = 32

    def check(self) -> None:
        face_mesh()

    def item_sizes(self, frames: int) -> list[int]:
        return [4 * self.size**2] * min(frames, self.crops.frames)

    def derive(self, crops: Entry) -> Entry:
        return Entry([self._item(face["crop"]) for face in crops.items])

    def _item(self, crop: np.ndarray) -> Item:
        points = fit_mesh(crop)
        depth = np.zeros((self.size, self.size)) if points is None else render(points, self.size)
        return {"depth": depth.astype(np.float32), "has_depth": np.array(points is not None)}


@cache
def _network() -> cv2.dnn.Net:
    return cv2.dnn.readNetFromTFLite(str(face_mesh()))


def fit_mesh(crop: np.ndarray) -> np.ndarray | None:
    """468 points (x, y, z) in units of the crop's side, or None if the mesh sees no face."""
    side = MESH_INPUT - 2 * MESH_BORDER
    image = cv2.copyMakeBorder(resize(crop, side, side), *[MESH_BORDER] * 4, cv2.BORDER_REPLICATE)
    network = _network()
    network.setInput(cv2.dnn.blobFromImage(image, 1 / 255))
    outputs = network.forward(network.getUnconnectedOutLayersNames())
    logit, points = sorted(outputs, key=lambda output: output.size)
    return (points.reshape(-1, 3) - (MESH_BORDER, MESH_BORDER, 0)) / side if logit > 0 else None


def render(points: np.ndarray, size: int) -> np.ndarray:
    """The mesh's visible surface from 0 (farthest) to 1 (nearest), on a zero background."""
    from scipy.spatial import Delaunay  # Slow to import.

    # Join the points as seen from the front: in a turned head, near and far ones overlap.
    centred = points - points.mean(axis=0)
    frontal = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    triangles = Delaunay(frontal).simplices
    nearness = ((points[:, 2].max() - points[:, 2]) / np.ptp(points[:, 2]))[triangles].mean(axis=1)
    canvas = np.zeros((CANVAS, CANVAS), np.float32)
    corners = np.rint(points[triangles, :2] * CANVAS - 0.5).astype(np.int32)
    for index in np.argsort(nearness):
        cv2.fillConvexPoly(canvas, corners[index], float(nearness[index]))
    return resize(cv2.blur(canvas, (3, 3)), size, size)
