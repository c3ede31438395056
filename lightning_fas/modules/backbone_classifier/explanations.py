"""One row of an explanation for each crop."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from data_modules.transforms.views import Batch
from lightning_fas.modules.probes import Probe, TokenMap, as_picture


def crop_probes(model: Any, batch: Batch) -> list[Probe]:
    return [
        Probe(f"crop {number}", picture[None], as_picture(picture), _OneCrop(model))
        for number, picture in enumerate(batch["picture"][0], start=1)
    ]


class _OneCrop(nn.Module):
    """Scores one crop, and shows Grad-CAM the tokens that enter a transformer's last block."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.token_map = model, TokenMap()

    def forward(self, pictures: Tensor) -> Tensor:
        backbone = self.model.backbone
        with ExitStack() as hooks:
            if backbone.reads_tokens:
                hooks.enter_context(
                    backbone.network.blocks[-1].register_forward_pre_hook(self._mark)
                )
            return self.model(self.model.inputs.views.derive(pictures[:, None])).logits

    def _mark(self, block: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        network = self.model.backbone.network
        prefix, patches = inputs[0].tensor_split([network.num_prefix_tokens], dim=1)
        grid = self.token_map(patches.mT.unflatten(2, network.patch_embed.grid_size))
        return torch.cat([prefix, grid.flatten(2).mT], dim=1)
