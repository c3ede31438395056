"""Frames go in, and square crops of one person's face come out."""

from data_modules.faces.crops import FaceCrops
from data_modules.faces.detection import MTCNN, FaceDetector

__all__ = ["MTCNN", "FaceCrops", "FaceDetector"]
