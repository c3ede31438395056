"""Scoring crops or segments with a model that is in memory, as testing does."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from data_modules.devices import default_device
from data_modules.errors import InputError
from data_modules.loading.loaders import batches_of
from data_modules.media.products import Item, Product
from data_modules.transforms.views import Batch
from lightning_fas.modules.gathering import without_padding
from lightning_fas.modules.scoring import ScoringModule
from lightning_fas.runs.model_file import load_model

BATCH_SIZE = 8


def load_onto(path: str | Path, device: str | None, trust: Collection[str]) -> ScoringModule:
    model = load_model(path, trust)
    try:
        return model.to(device or default_device())
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Cannot use the device '{device}': {error}") from error


class TorchModel:
    """What a Detector needs of a LightningModule. `OnnxModel` is its twin."""

    def __init__(self, module: ScoringModule) -> None:
        self.module = module.eval().to_channels_last()

    @property
    def product(self) -> Product:
        return self.module.inputs.product

    def batches(self, items: Sequence[Item]) -> Iterator[Batch]:
        inputs, device = self.module.inputs, self.module.device
        for batch in batches_of(items, inputs.window, BATCH_SIZE):
            yield inputs.views({name: values.to(device) for name, values in batch.items()})

    @torch.no_grad()
    def item_scores(self, items: Sequence[Item]) -> np.ndarray:
        rows = [without_padding(batch, self.module.score(batch)) for batch in self.batches(items)]
        return torch.cat(rows)[:, 0].cpu().numpy()
