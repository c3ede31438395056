"""The error rates as torchmetrics, over the same code that `evaluate` and our tables use.

Each takes `update(scores, is_live, attack_type=None)`: (N,) logits, higher is live, with NaN for
a video without a score; (N,) labels, 1 for live; and (N,) whole numbers that name attack types.
"""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from data_modules.errors import InputError
from lightning_fas.evaluation.metrics import Scores, rates

__all__ = ["ACER", "APCER", "AUC", "BPCER", "EER", "HTER", "EERThreshold"]


class ScoreMetric(Metric):
    """Gathers the scores of all batches and ranks, and computes the attribute `figure` of them."""

    is_differentiable, higher_is_better, full_state_update = False, False, False
    figure: str
    scores: list[Tensor]
    is_live: list[Tensor]
    attack_type: list[Tensor]

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name in ("scores", "is_live", "attack_type"):
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, scores: Tensor, is_live: Tensor, attack_type: Tensor | None = None) -> None:
        types = torch.zeros_like(is_live) if attack_type is None else attack_type
        if not scores.numel() == is_live.numel() == types.numel():
            raise InputError("Give one label, and at most one attack type, for each score.")
        self.scores.append(scores.detach().flatten())
        self.is_live.append((is_live == 1).flatten().long())
        self.attack_type.append(types.flatten().long())

    def compute(self) -> Tensor:
        values, is_live, types = (
            dim_zero_cat(state).cpu() for state in (self.scores, self.is_live, self.attack_type)
        )
        scores = Scores(values.double().numpy(), is_live.bool().numpy(), types.numpy().astype(str))
        precision = torch.float32 if self.device.type == "mps" else torch.float64
        return torch.tensor(self.of(scores), dtype=precision, device=self.device)

    def of(self, scores: Scores) -> float:
        return getattr(scores, self.figure)


class RateAtThreshold(ScoreMetric):
    """Scores at or above `threshold`, which should come from dev data, are accepted."""

    def __init__(self, threshold: float, **options: Any) -> None:
        super().__init__(**options)
        self.threshold = float(threshold)

    def of(self, scores: Scores) -> float:
        return rates(scores, self.threshold)[self.figure]


class HTER(RateAtThreshold):
    """The mean of the shares of attacks accepted and of live videos rejected."""

    figure = "hter"


class APCER(RateAtThreshold):
    """The share accepted of the worst attack type."""

    figure = "apcer"


class BPCER(RateAtThreshold):
    """The share of live videos rejected."""

    figure = "bpcer"


class ACER(RateAtThreshold):
    """The mean of APCER and BPCER."""

    figure = "acer"


class EER(ScoreMetric):
    """HTER at the scores' own `EERThreshold`."""

    figure = "eer"


class EERThreshold(ScoreMetric):
    """The threshold at which the two kinds of error are closest."""

    figure = "eer_threshold"


class AUC(ScoreMetric):
    """The exact area under the ROC curve, on logits as they are."""

    figure, higher_is_better = "auc", True
