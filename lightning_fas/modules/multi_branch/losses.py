"""The multi-branch network's losses: SMCL, the depth GAN's, and the asymmetric triplet."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import normalize


def supervised_contrastive(a: Tensor, b: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Eq. 2 over two views' (B, D) unit vectors, averaged over the 2B anchors."""
    vectors, labels = torch.cat([a, b]), labels.repeat(2)
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    similarity = vectors @ vectors.T / temperature
    log_share = similarity - similarity.masked_fill(itself, -torch.inf).logsumexp(1, keepdim=True)
    positive = (labels[:, None] == labels) & ~itself
    return -((log_share * positive).sum(1) / positive.sum(1)).mean()


def smcl(views: Sequence[Tensor], labels: Tensor, temperature: float = 0.1) -> Tensor:
    """Eq. 3: Eq. 2 summed over every pair of views."""
    pairs = combinations(views, 2)
    return torch.stack([supervised_contrastive(a, b, labels, temperature) for a, b in pairs]).sum()


def depth_losses(
    generated: Tensor, target: Tensor, image: Tensor, discriminator: nn.Module
) -> dict[str, Tensor]:
    """(B,) values of `depth` (L1) and the least-squares `adversarial` and `discriminator` losses.

    The first two reach only the generator and the last only the discriminator, so one backward
    pass through their sum trains both.
    """
    frozen = {name: weight.detach() for name, weight in discriminator.named_parameters()}
    fooled = functional_call(discriminator, frozen, (generated, image)).float()
    on_true = discriminator(target, image).float()
    on_generated = discriminator(generated.detach(), image).float()
    return {
        "depth": (generated.float() - target).abs().mean((1, 2, 3)),
        "adversarial": (fooled - 1).square().mean(1),
        "discriminator": ((on_true - 1).square() + on_generated.square()).mean(1) / 2,
    }


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean where `mask` holds; zero if it holds nowhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def asymmetric_triplet(
    vectors: Tensor, labels: Tensor, domains: Tensor, margin: float = 0.1
) -> Tensor:
    """The mean over violating triplets of (B, D) vectors, which are normalised first.

    All live faces (label 1) are one class, and each domain's attacks a class of their own.
    """
    classes = torch.where(labels == 1, -1, domains)
    unit = normalize(vectors, dim=1)
    # The floor keeps the root's gradient finite between identical vectors.
    distance = (2 - 2 * unit @ unit.T).clamp(min=1e-8).sqrt()
    same = classes[:, None] == classes
    positive = same & ~torch.eye(len(same), dtype=torch.bool, device=same.device)
    valid = positive[:, :, None] & ~same[:, None, :]
    violation = (distance[:, :, None] - distance[:, None, :] + margin).relu() * valid
    return violation.sum() / (violation > 0).sum().clamp(min=1)
