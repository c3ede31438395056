"""FLIP-V, FLIP-IT and FLIP-MCL: fine-tuning CLIP (Srivatsan et al., ICCV 2023)."""

from lightning_fas.modules.flip.module import FlipIT, FlipMCL, FlipV

__all__ = ["FlipIT", "FlipMCL", "FlipV"]
