"""A model goes in, and one ONNX file comes out that agrees with it."""

from lightning_fas.inference.export.writing import Exported, export

__all__ = ["Exported", "export"]
