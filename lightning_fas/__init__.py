"""Face anti-spoofing experiments on PyTorch Lightning."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_fas.inference import Detector

__all__ = ["Detector"]
__version__ = "0.2.0"

# onnxruntime reads this at import, and torchmetrics may import it before we do.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    if name != "Detector":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lightning_fas.inference import Detector  # Only now: the quick commands need no torch.

    return Detector
