"""GAC-FAS: gradient alignment across sources (Le and Woo, CVPR 2024)."""

from lightning_fas.modules.gac_fas.module import GACFAS

__all__ = ["GACFAS"]
