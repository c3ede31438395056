"""A model seen as functions of one picture each, which is the form that captum explains."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from data_modules.transforms.synthesis import BlendViews
from data_modules.transforms.views import Batch, denormalise
from lightning_fas.modules.scoring import ScoringModule
from lightning_fas.networks.backbone import backbones_of

VIEW_TITLES = {
    "rgb": "RGB patch",
    "low": "Low frequencies",
    "high": "High frequencies",
    "depth": "Generated depth",
}
HIGH_RANGE = 2.0
"""High frequencies of this size are drawn white, or black if negative."""


@dataclass(frozen=True)
class Probe:
    """One branch, or one alpha, with the rest of the model's input held as it is."""

    name: str
    image: Tensor
    """(1, C, H, W): what `network` was given."""
    picture: np.ndarray
    """(H, W, 3) in 0–1: the same for the eye."""
    network: nn.Module
    """(N, C, H, W) variations of `image` -> (N,) scores; higher is live."""


class TokenMap(nn.Identity):
    """Marks a transformer's patch tokens, laid out as (B, C, h, w), as a feature map."""


@torch.no_grad()
def probes_of(model: Any, batch: Batch, step: int = 0) -> list[Probe]:
    """Probes of the one sample in `batch`. If it is a window, they explain the score at `step`."""
    owner = next(kind for kind in type(model).__mro__ if "explanation_probes" in vars(kind))
    # A subclass with a forward of its own may use the parts in another way.
    if type(model).forward is not getattr(owner, "forward", None):
        return whole_model_probes(model, batch, step)
    return model.explanation_probes(batch, step)


def as_picture(values: Tensor) -> np.ndarray:
    """(1 or 3, H, W) -> (H, W, 3), clipped to 0–1."""
    return values.detach().expand(3, -1, -1).permute(1, 2, 0).clamp(0, 1).cpu().numpy()


def view_picture(name: str, view: Tensor) -> np.ndarray:
    """A (C, H, W) frequency view or depth map, on a scale that is the same for all."""
    if name == "high":
        return as_picture(0.5 + view / (2 * HIGH_RANGE))
    if name == "depth":
        return as_picture(view)
    return as_picture(denormalise(view))


def whole_model_probes(model: ScoringModule, batch: Batch, step: int) -> list[Probe]:
    window, views = (step,) if "length" in batch else (), model.inputs.views
    places: dict[str, tuple[int, ...]] = {"whole model": window}
    if isinstance(views, BlendViews):
        places = {f"α = {alpha:g}": (*window, k) for k, alpha in enumerate(views.blend.alphas)}
    pictures = {name: batch["picture"][0][place] for name, place in places.items()}
    return [
        Probe(name, picture[None], as_picture(picture), _Whole(model, batch, places[name], window))
        for name, picture in pictures.items()
    ]


class _Logits(nn.Module):
    """Runs a model, and shows Grad-CAM the tokens that enter a transformer's last block."""

    def __init__(self, model: ScoringModule) -> None:
        super().__init__()
        self.model, self.token_map = model, TokenMap()

    def logits(self, batch: Batch) -> Tensor:
        with ExitStack() as hooks:
            for network in (each.network for each in backbones_of(self.model) if each.reads_tokens):
                mark = partial(self._mark, network)
                hooks.enter_context(network.blocks[-1].register_forward_pre_hook(mark))
            return self.model(batch).logits

    def _mark(self, network: Any, block: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        prefix, patches = inputs[0].tensor_split([network.num_prefix_tokens], dim=1)
        grid = self.token_map(patches.mT.unflatten(2, (math.isqrt(patches.shape[1]), -1)))
        return torch.cat([prefix, grid.flatten(2).mT], dim=1)


class _Whole(_Logits):
    """Runs any model, with every view derived anew from a changed picture."""

    def __init__(
        self,
        model: ScoringModule,
        batch: Batch,
        place: tuple[int, ...],
        step: tuple[int, ...],
    ) -> None:
        super().__init__(model)
        self.batch, self.place, self.step = batch, place, step

    def forward(self, pictures: Tensor) -> Tensor:
        batch = {name: v.expand(len(pictures), *v.shape[1:]) for name, v in self.batch.items()}
        changed = batch["picture"].clone()
        changed.movedim(0, -4)[self.place] = pictures
        logits = self.logits(batch | self.model.inputs.views.derive(changed))
        return logits.movedim(0, -1)[self.step]


def crop_probes(model: Any, batch: Batch) -> list[Probe]:
    """One for each crop of a model with `ContextViews`."""
    margins = (model.inputs.product.margin, *model.inputs.product.context)
    return [
        Probe(f"crop, margin {margin:g}", picture[None], as_picture(picture), _OneCrop(model))
        for margin, picture in zip(margins, batch["picture"][0], strict=True)
    ]


class _OneCrop(_Logits):
    def forward(self, pictures: Tensor) -> Tensor:
        return self.logits(self.model.inputs.views.derive(pictures[:, None]))
