"""A model seen as functions of one picture each, which is the form that captum explains."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from data_modules.transforms.views import Batch, BlendViews
from lightning_fas.modules import (
    AntiSpoofingModule,
    BackboneClassifier,
    MultiBranch,
    StackedEnsemble,
)
from lightning_fas.reporting.explain.layers import TokenMap
from lightning_fas.reporting.sheet import as_picture, view_picture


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


@torch.no_grad()
def probes_of(model: AntiSpoofingModule, batch: Batch, step: int = 0) -> list[Probe]:
    """Probes of the one sample in `batch`. If it is a window, they explain the score at `step`."""
    # A subclass with a forward of its own may use the parts in another way.
    ours: dict[object, Callable[..., list[Probe]]] = {
        MultiBranch.forward: _branch_probes,
        StackedEnsemble.forward: _alpha_probes,
        BackboneClassifier.forward: _crop_probes,
    }
    return ours.get(type(model).forward, _whole_probes)(model, batch, step)


def _branch_probes(model: MultiBranch, batch: Batch, step: int) -> list[Probe]:
    output = model.network(batch)
    views = batch | {"depth": output.depth}
    return [
        Probe(
            f"{name} branch",
            views[name],
            view_picture(name, views[name][0]),
            _OneBranch(model, name, output.vectors),
        )
        for name in model.network.branches
    ]


class _OneBranch(nn.Module):
    """Runs one branch, and fuses its vector with those that the others gave."""

    def __init__(self, model: MultiBranch, name: str, vectors: Batch) -> None:
        super().__init__()
        self.name, self.vectors = name, vectors
        network = model.network
        self.branch, self.fusion, self.head = network.branches[name], network.fusion, network.head

    def forward(self, views: Tensor) -> Tensor:
        vectors = {name: vector.expand(len(views), -1) for name, vector in self.vectors.items()}
        return self.head(self.fusion(vectors | {self.name: self.branch(views)})).squeeze(1)


def _alpha_probes(model: StackedEnsemble, batch: Batch, step: int) -> list[Probe]:
    """Each explains its base model's score: the meta-model's sigmoids would flatten the maps."""
    blends = batch["image"][0, : int(batch["length"])]
    probes = []
    for k, plan in enumerate(model.cnn_plans):
        base, judge = (model.bases[k], model.base_plans[k].cell) if model.bases else (None, "cnn")
        network, image = _OneBlend(model.cnns[k], base, blends[:, k], step), blends[None, step, k]
        name = f"α = {plan.alpha:g}\nits {judge} scores {float(network(image)):.2f}"
        probes.append(Probe(name, image, as_picture(batch["picture"][0, step, k]), network))
    return probes


class _OneBlend(nn.Module):
    """Runs one CNN on one segment, and its base model with the rest of the window's features."""

    def __init__(self, cnn: nn.Module, base: nn.Module | None, window: Tensor, step: int) -> None:
        super().__init__()
        self.cnn, self.base, self.step = cnn, base, step
        self.features = cnn(window)[1]

    def forward(self, blends: Tensor) -> Tensor:
        logits, features = self.cnn(blends)
        if self.base is None:
            return logits
        windows = self.features.repeat(len(blends), 1, 1)
        windows[:, self.step] = features
        return self.base(windows)[0][:, self.step]


def _crop_probes(model: BackboneClassifier, batch: Batch, step: int) -> list[Probe]:
    return [
        Probe(f"crop {number}", picture[None], as_picture(picture), _OneCrop(model))
        for number, picture in enumerate(batch["picture"][0], start=1)
    ]


class _OneCrop(nn.Module):
    """Scores one crop, and shows Grad-CAM the tokens that enter a transformer's last block."""

    def __init__(self, model: BackboneClassifier) -> None:
        super().__init__()
        self.model, self.token_map = model, TokenMap()

    def forward(self, pictures: Tensor) -> Tensor:
        backbone = self.model.backbone
        with ExitStack() as hooks:
            if backbone.is_transformer:
                hooks.enter_context(
                    backbone.network.blocks[-1].register_forward_pre_hook(self._mark)
                )
            return self.model({"picture": pictures[:, None]}).logits

    def _mark(self, block: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        network = self.model.backbone.network
        prefix, patches = inputs[0].tensor_split([network.num_prefix_tokens], dim=1)
        grid = self.token_map(patches.mT.unflatten(2, network.patch_embed.grid_size))
        return torch.cat([prefix, grid.flatten(2).mT], dim=1)


def _whole_probes(model: AntiSpoofingModule, batch: Batch, step: int) -> list[Probe]:
    window, views = (step,) if "length" in batch else (), model.inputs.views
    places: dict[str, tuple[int, ...]] = {"whole model": window}
    if isinstance(views, BlendViews):
        places = {f"α = {alpha:g}": (*window, k) for k, alpha in enumerate(views.blend.alphas)}
    pictures = {name: batch["picture"][0][place] for name, place in places.items()}
    return [
        Probe(name, picture[None], as_picture(picture), _Whole(model, batch, places[name], window))
        for name, picture in pictures.items()
    ]


class _Whole(nn.Module):
    """Runs any model, with every view derived anew from a changed picture."""

    def __init__(
        self,
        model: AntiSpoofingModule,
        batch: Batch,
        place: tuple[int, ...],
        step: tuple[int, ...],
    ) -> None:
        super().__init__()
        self.model, self.batch, self.place, self.step = model, batch, place, step

    def forward(self, pictures: Tensor) -> Tensor:
        batch = {name: v.expand(len(pictures), *v.shape[1:]) for name, v in self.batch.items()}
        changed = batch["picture"].clone()
        changed.movedim(0, -4)[self.place] = pictures
        return self.model(batch | self.model.inputs.views.derive(changed)).logits[:, *self.step]
