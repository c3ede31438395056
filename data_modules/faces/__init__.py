"""Frames go in, and square crops of one person's face come out."""

from data_modules.faces.crops import FaceCrops

__all__ = ["FaceCrops"]
