"""The methods, one folder each, as LightningModules. Batches go in, and scores come out."""

from lightning_fas.modules.backbone_classifier import BackboneClassifier
from lightning_fas.modules.base import AntiSpoofingModule, Loss, Stage
from lightning_fas.modules.ensemble import StackedEnsemble
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.linear_probe import LinearProbe
from lightning_fas.modules.multi_branch import MultiBranch
from lightning_fas.modules.scoring import Prediction

__all__ = [
    "AntiSpoofingModule",
    "BackboneClassifier",
    "LinearProbe",
    "Loss",
    "MultiBranch",
    "Prediction",
    "StackedEnsemble",
    "Stage",
    "whole_batch",
]
