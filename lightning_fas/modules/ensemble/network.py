"""The networks of the stacked ensemble (Muhammad et al.)."""

from typing import Literal

import torch
from torch import Tensor, nn

from lightning_fas.networks.backbone import Backbone

Cell = Literal["lstm", "bilstm", "gru"]


class ImageClassifier(nn.Module):
    """(B, 3, H, W) -> (B,) logits and (B, D) pooled features."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = nn.Linear(backbone.channels, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(image.contiguous(memory_format=torch.channels_last)).mean((2, 3))
        return self.head(features).squeeze(-1), features

    def without_head(self) -> nn.Module:
        return nn.Sequential(self.backbone, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class SequenceClassifier(nn.Module):
    """(B, T, D) -> (B, T) logits and (B, T, H) states. Each sequence starts from a zero state."""

    def __init__(self, cell: Cell, inputs: int, units: int) -> None:
        super().__init__()
        layer = nn.GRU if cell == "gru" else nn.LSTM
        self.rnn = layer(inputs, units, batch_first=True, bidirectional=cell == "bilstm")
        self.head = nn.Linear(units * (1 + self.rnn.bidirectional), 1)

    def forward(self, steps: Tensor, length: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Steps past `length` are padding, which only a backward pass could carry into a score."""
        # Too small to gain from mixed precision, which not every recurrent kernel has.
        with torch.autocast(steps.device.type, enabled=False):
            if length is None or not self.rnn.bidirectional:
                states = self.rnn(steps.float())[0]
            else:
                states = self._both_ways(steps.float(), length)
            return self.head(states).squeeze(-1), states

    def _both_ways(self, steps: Tensor, length: Tensor) -> Tensor:
        """Each direction reads the padding last. Packing would need the lengths on the CPU."""
        padding_first = _rolled(steps, length)
        forward, backward = self.rnn(torch.cat([steps, padding_first]))[0].chunk(2)
        units = self.rnn.hidden_size
        return torch.cat([forward[..., :units], _rolled(backward[..., units:], -length)], dim=-1)


def _rolled(values: Tensor, shifts: Tensor) -> Tensor:
    """Each of the (B, T, D) sequences rotated to the left by its own of the (B,) `shifts`."""
    count = values.shape[1]
    places = (torch.arange(count, device=values.device) + shifts[:, None]) % count
    return values.gather(1, places[..., None].expand_as(values))
