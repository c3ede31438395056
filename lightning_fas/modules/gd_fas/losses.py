"""GD-FAS's own two losses."""

import math

from torch import Tensor
from torch.nn.functional import normalize

from lightning_fas.losses.groups import cross_entropies, masked_mean, members
from lightning_fas.losses.metric import supervised_contrastive


def group_scaled_risk(logits: Tensor, labels: Tensor, domains: Tensor, sources: int) -> Tensor:
    """Cross-entropy in which a source's class counts more, the further its loss is above the rest.

    Groups that the batch lacks are left out. A single source is scaled like two, as ln 1 is zero.
    """
    groups = members(2 * domains + labels, 2 * sources)
    risks, present = (cross_entropies(logits, labels) * groups).mean(1), groups.any(1)
    excess = risks.detach() - masked_mean(risks.detach(), present)
    variance = (excess.square() * present).sum() / (present.sum() - 1).clamp(min=1)
    standard = excess / variance.sqrt().clamp(min=1e-12)
    return (risks * (1 + 1.5 * ((2 * standard / math.log(max(2, sources))).sigmoid() - 0.5))).sum()


def decomposed_contrast(
    images: Tensor, classes: Tensor, domains: Tensor, temperature: float
) -> Tensor:
    """What lies outside the plane of the (2, D) `classes` should tell the (N, D) images' source."""
    first = normalize(classes[0], dim=0)
    second = normalize(classes[1] - (classes[1] * first).sum() * first, dim=0)
    along, across = ((images * axis).sum(1, keepdim=True) * axis for axis in (first, second))
    residuals = images - (along + across).detach()
    return supervised_contrastive(residuals, domains, temperature) / (len(images) - 1)
