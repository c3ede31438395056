"""One row of an explanation for each alpha."""

from typing import Any

from torch import Tensor, nn

from data_modules.transforms.views import Batch
from lightning_fas.modules.probes import Probe, as_picture


def alpha_probes(model: Any, batch: Batch, step: int) -> list[Probe]:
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
