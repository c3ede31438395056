"""GD-FAS: group-wise scaling and orthogonal decomposition (Jung et al., ICCV 2025)."""

from lightning_fas.modules.gd_fas.module import GDFAS

__all__ = ["GDFAS"]
