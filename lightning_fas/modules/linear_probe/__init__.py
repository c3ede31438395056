"""Linear heads on a frozen backbone, made to hold on a new camera: the recommended recipes."""

from lightning_fas.modules.linear_probe.module import LinearProbe

__all__ = ["LinearProbe"]
