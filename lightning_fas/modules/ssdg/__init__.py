"""SSDG-R: single-side domain generalisation (Jia et al., CVPR 2020)."""

from lightning_fas.modules.ssdg.module import SSDG

__all__ = ["SSDG"]
