"""What is known of model files without opening one, and so without torch."""

from pathlib import Path

ONNX_SUFFIX = ".onnx"
OUR_DETECTORS = ("data_modules.faces.MTCNN", "data_modules.faces.detection.MTCNN")
"""The face detectors that a model file may name without being trusted."""


def is_onnx(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ONNX_SUFFIX
