"""Losses over parts of a batch, without indexing it, which would make the CPU wait for a GPU."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of (N,) `values` where each row of the (..., N) `mask` holds; zero if nowhere."""
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)


def members(groups: Tensor, count: int) -> Tensor:
    """(count, N) bool: which of the samples in (N,) `groups` each group has."""
    return groups == torch.arange(count, device=groups.device)[:, None]


def cross_entropies(logits: Tensor, labels: Tensor) -> Tensor:
    """Each sample's. That of two class logits is the binary one of their difference."""
    return binary_cross_entropy_with_logits(logits.float(), labels, reduction="none")


def source_risks(logits: Tensor, labels: Tensor, domains: Tensor, sources: int) -> Tensor:
    """(sources,): each source's mean cross-entropy, divided by the number of sources."""
    return masked_mean(cross_entropies(logits, labels), members(domains, sources)) / sources
