"""Losses that pull some samples' vectors together and push others apart, in float32."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from data_modules.numerics import full_precision


def supervised_contrastive(vectors: Tensor, classes: Tensor, temperature: float) -> Tensor:
    """SupCon (Khosla et al., 2020) on the dot products of (N, D) `vectors`, as a mean over anchors.

    Each of the (N,) `classes` must occur twice or more, as it does with two views of each sample.
    """
    itself = torch.eye(len(classes), dtype=torch.bool, device=classes.device)
    with full_precision(vectors.device):
        similarity = vectors.float() @ vectors.float().T / temperature
    log_share = similarity - similarity.masked_fill(itself, -torch.inf).logsumexp(1, keepdim=True)
    positive = (classes[:, None] == classes) & ~itself
    return -((log_share * positive).sum(1) / positive.sum(1)).mean()


def info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Each of two (B, D) views must pick its twin from all the others, by their cosine."""
    samples = torch.arange(len(first), device=first.device).repeat(2)
    unit = normalize(torch.cat([first, second]).float(), dim=1)
    return supervised_contrastive(unit, samples, temperature)


def separability(vectors: Tensor, labels: Tensor, domains: Tensor, temperature: float) -> Tensor:
    """SupCon on cosines, with a class for each source and label.

    It has the factor temperature / 0.07 of SupCon's first code, which published weights assume.
    """
    unit = normalize(vectors.float(), dim=1)
    return temperature / 0.07 * supervised_contrastive(unit, 2 * domains + labels, temperature)


def asymmetric_triplet(
    vectors: Tensor, labels: Tensor, domains: Tensor, margin: float = 0.1
) -> Tensor:
    """The mean over violating triplets of (B, D) vectors, which are normalised first.

    All live faces (label 1) are one class, and each domain's attacks a class of their own.
    """
    classes = torch.where(labels == 1, -1, domains)
    unit = normalize(vectors.float(), dim=1)
    with full_precision(vectors.device):
        # The floor keeps the root's gradient finite between identical vectors.
        distance = (2 - 2 * unit @ unit.T).clamp(min=1e-8).sqrt()
    same = classes[:, None] == classes
    positive = same & ~torch.eye(len(same), dtype=torch.bool, device=same.device)
    valid = positive[:, :, None] & ~same[:, None, :]
    violation = (distance[:, :, None] - distance[:, None, :] + margin).relu() * valid
    return violation.sum() / (violation > 0).sum().clamp(min=1)
