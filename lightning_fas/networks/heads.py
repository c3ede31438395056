"""Small networks on top of a backbone's (B, D) features, which several methods share."""

import math
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from data_modules.numerics import full_precision


class NormalisedHead(nn.Module):
    """A bottleneck and a classifier whose features and class weights are unit vectors."""

    def __init__(self, channels: int, width: int = 512) -> None:
        super().__init__()
        first = nn.Linear(channels, width)
        nn.init.normal_(first.weight, std=0.005)
        nn.init.constant_(first.bias, 0.1)
        self.bottleneck = nn.Sequential(first, nn.ReLU(), nn.Dropout(0.5))
        self.classes = nn.Linear(width, 2)
        nn.init.normal_(self.classes.weight, std=0.01)
        nn.init.zeros_(self.classes.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The (B,) logit of live less that of attack, and the (B, width) unit features."""
        with full_precision(features.device):
            unit = normalize(self.bottleneck(features.float()), dim=1)
            logits = linear(unit, normalize(self.classes.weight, dim=1), self.classes.bias)
        return logits[:, 1] - logits[:, 0], unit


class SourceDiscriminator(nn.Module):
    """Learns to tell each sample's source, and teaches the features before it to hide it."""

    def __init__(self, width: int, sources: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Dropout(0.5), nn.Linear(width, sources)
        )

    def forward(self, features: Tensor, progress: float) -> Tensor:
        """(B, sources) logits. The reversal grows with the `progress` of training, as in DANN."""
        strength = 2 / (1 + math.exp(-10 * progress)) - 1
        return self.layers(reverse_gradient(features, strength)).float()


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """The same values, whose gradient is multiplied by −`strength`."""
    return values.detach() - strength * (values - values.detach())


def projection_head(*widths: int) -> nn.Sequential:
    """Linear layers between the `widths`, each followed by batch norm and ReLU."""
    layers = ((nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairwise(widths))
    return nn.Sequential(*(layer for group in layers for layer in group))
