import math

import numpy as np
import pytest
import torch
from torchmetrics import MetricCollection

from lightning_fas.evaluation.metrics import Scores, rates
from lightning_fas.metrics import ACER, APCER, AUC, BPCER, EER, HTER, EERThreshold


def test_batches_give_the_rates_of_the_whole():
    random = np.random.default_rng(0)
    is_live, types = random.random(200) < 0.4, random.integers(3, size=200)
    values = 30 * (random.normal(size=200) + is_live) + 100  # A sigmoid would saturate.
    values[:5] = math.nan
    whole = Scores(values, is_live, types.astype(str))
    at = {kind.__name__.lower(): kind(110) for kind in (HTER, APCER, BPCER, ACER)}
    metrics = MetricCollection(at | {"auc": AUC(), "eer": EER(), "threshold": EERThreshold()})
    for batch in zip(*(torch.tensor(x).split(7) for x in (values, is_live, types)), strict=True):
        metrics.update(*batch)
    expected = rates(whole, 110) | {"eer": whole.eer, "threshold": whole.eer_threshold}
    found = {name: float(value) for name, value in metrics.compute().items()}
    assert found == {name: expected[name] for name in found}


def test_a_small_case_by_hand():
    scores, is_live = torch.tensor([3.0, 1, math.nan, 2, -1]), torch.tensor([1, 1, 1, 0, 0])
    assert float(HTER(1.5)(scores, is_live)) == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert float(APCER(1.5)(scores, is_live, torch.tensor([0, 0, 0, 1, 2]))) == 1
