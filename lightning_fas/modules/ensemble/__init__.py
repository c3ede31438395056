"""Muhammad et al.: CNNs on blended segments, recurrent base models, and a meta-model."""

from lightning_fas.modules.ensemble.module import StackedEnsemble

__all__ = ["StackedEnsemble"]
