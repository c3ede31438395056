"""The methods, one folder each, as LightningModules. Batches go in, and scores come out."""

from lightning_fas.modules.backbone_classifier import BackboneClassifier
from lightning_fas.modules.base import AntiSpoofingModule, Loss, Stage, StepDecay
from lightning_fas.modules.cdcn import CDCN
from lightning_fas.modules.ensemble import StackedEnsemble
from lightning_fas.modules.flip import FlipIT, FlipMCL, FlipV
from lightning_fas.modules.gac_fas import GACFAS
from lightning_fas.modules.gathering import whole_batch
from lightning_fas.modules.gd_fas import GDFAS
from lightning_fas.modules.linear_probe import LinearProbe
from lightning_fas.modules.multi_branch import MultiBranch
from lightning_fas.modules.sa_fas import SAFAS
from lightning_fas.modules.scoring import Prediction
from lightning_fas.modules.ssan import SSAN
from lightning_fas.modules.ssdg import SSDG

__all__ = [
    "CDCN",
    "GACFAS",
    "GDFAS",
    "SAFAS",
    "SSAN",
    "SSDG",
    "AntiSpoofingModule",
    "BackboneClassifier",
    "FlipIT",
    "FlipMCL",
    "FlipV",
    "LinearProbe",
    "Loss",
    "MultiBranch",
    "Prediction",
    "StackedEnsemble",
    "Stage",
    "StepDecay",
    "whole_batch",
]
