"""A pretrained backbone and a linear head: fine-tuned, adapted by LoRA, or frozen."""

from lightning_fas.modules.backbone_classifier.module import BackboneClassifier

__all__ = ["BackboneClassifier"]
