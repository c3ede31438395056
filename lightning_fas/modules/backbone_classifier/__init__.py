"""A pretrained backbone and a linear head: the recommended recipes, and the plain baseline."""

from lightning_fas.modules.backbone_classifier.module import BackboneClassifier

__all__ = ["BackboneClassifier"]
