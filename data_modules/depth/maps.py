"""Depth targets for live faces, from MediaPipe's face mesh."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from data_modules.depth.mesh import face_mesh
from data_modules.faces.crops import FaceCrops
from data_modules.media.images import resize
from data_modules.media.products import Entry, Item

MESH_INPUT = 192
MESH_BORDER = 24
"""The mesh was trained on looser crops than ours."""
CANVAS = 128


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
