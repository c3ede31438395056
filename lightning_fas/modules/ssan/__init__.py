"""SSAN-R: shuffled style assembly (Wang et al., CVPR 2022)."""

from lightning_fas.modules.ssan.module import SSAN

__all__ = ["SSAN"]
