"""Face crops go in, and the depth maps that some models train towards come out."""

from data_modules.depth.maps import DepthMaps

__all__ = ["DepthMaps"]
