"""The multi-branch network's own losses: SMCL, and those of the depth GAN."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lightning_fas.losses.metric import supervised_contrastive


def smcl(views: Sequence[Tensor], labels: Tensor, temperature: float = 0.1) -> Tensor:
    """Eq. 3: Eq. 2, which is SupCon on two views' (B, D) unit vectors, summed over every pair."""
    pairs = (torch.cat(pair) for pair in combinations(views, 2))
    terms = [supervised_contrastive(pair, labels.repeat(2), temperature) for pair in pairs]
    return torch.stack(terms).sum()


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
