"""SA-FAS: separability and alignment (Sun et al., CVPR 2023)."""

from lightning_fas.modules.sa_fas.module import SAFAS

__all__ = ["SAFAS"]
