"""Using a trained model on new files and streams. Only a checkpoint and `export` need torch."""

from lightning_fas.inference.decisions import Decision, Face
from lightning_fas.inference.detector import Detector

__all__ = ["Decision", "Detector", "Face"]
