"""Frames go in, and one image for each run of them comes out, with camera motion undone."""

from data_modules.segments.distillation import Segments

__all__ = ["Segments"]
