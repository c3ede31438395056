"""CDCN++: central difference convolutions that predict depth (Yu et al., CVPR 2020)."""

from lightning_fas.modules.cdcn.module import CDCN

__all__ = ["CDCN"]
