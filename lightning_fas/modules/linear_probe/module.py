"""Training the heads, beside a set of heads for each source that is left out."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

from data_modules.catalog.records import DEV, TRAIN
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.loading.features import Encoder
from data_modules.transforms.simulation import Simulation
from data_modules.transforms.views import Batch
from lightning_fas.modules.base import AntiSpoofingModule
from lightning_fas.modules.gathering import VideoScores
from lightning_fas.modules.linear_probe import held_out
from lightning_fas.modules.linear_probe.network import Heads, LevelledViews, Standardiser
from lightning_fas.modules.probes import Probe, crop_probes
from lightning_fas.modules.scoring import CONFIDENT_LOGIT, Prediction
from lightning_fas.networks.backbone import Backbone

log = logging.getLogger(__name__)

SPOILED_LIVE = 0.6
"""A live face's camera copy counts for less than an attack's, so a spoiled picture is rejected."""
BIAS_SPEED = 20
"""A bias has much further to move than any one weight."""


class LinearProbe(AntiSpoofingModule):
    """Ridge regression on several blocks of a frozen vision transformer, and on several crops.

    Each block has its own head, which is trained on each crop alone, so that none can lean on a
    bezel that only the widest crop shows. The score is a mean over blocks and crops. A dev video
    is scored by heads that never saw its source, as a new camera's would be.

    Args:
        backbone: The timm model.
        pretrained: Use its pretrained weights.
        crop_size: Side of each crop, in pixels.
        layers: The blocks to read, from 0.
        margins: One crop for each: how much larger than the face it is. Zero is the face's box.
        crop_weights: Each crop's weight in the score.
        frames: Frames of each video.
        camera_copies: Copies of each training crop through a simulated camera.
        attack_copies: Simulated attacks made from each live training crop.
        camera_share: The camera copies' share of the weight of real attacks.
        attack_share: The simulated attacks' share of the weight of all attacks.
        head_decay: Weight of the L2 penalty, on standardised features.
        learning_rate: Of the heads.
        same_people: Groups of sources that show the same people, and are left out together.
    """

    trains_on: Tensor
    """(S, S) bool: the sources that each source's held-out heads are trained on."""

    def __init__(
        self,
        backbone: str = "vit_small_patch14_reg4_dinov2.lvd142m",
        pretrained: bool = True,
        crop_size: int = 224,
        layers: Sequence[int] = (7, 8, 9),
        margins: Sequence[float] = (0.0, 1.5),
        crop_weights: Sequence[float] = (1.0, 1.0),
        frames: int = 8,
        camera_copies: int = 2,
        attack_copies: int = 3,
        camera_share: float = 0.5,
        attack_share: float = 0.25,
        head_decay: float = 0.3,
        learning_rate: float = 0.002,
        same_people: Sequence[Sequence[str]] = (),
    ) -> None:
        if not layers or not margins:
            raise InputError("model.layers and margins cannot be empty.")
        if len(crop_weights) != len(margins) or min(crop_weights) <= 0:
            raise InputError("model.crop_weights needs a positive weight for each of the margins.")
        if min(camera_copies, attack_copies, head_decay) < 0:
            raise InputError("model.camera_copies, attack_copies and head_decay must be 0 or more.")
        if not (0 <= camera_share <= 1 and 0 <= attack_share <= 1):
            raise InputError("model.camera_share and attack_share must be between 0 and 1.")
        crops = FaceCrops(crop_size, margins[0], frames, tuple(margins[1:]), exact=True)
        views, network = LevelledViews(), Backbone(backbone, layers, pretrained, crop_size, "both")
        simulations = (
            *(Simulation("camera", number) for number in range(camera_copies)),
            *(Simulation("attack", number) for number in range(attack_copies)),
        )
        encoder = Encoder(network, views, published=True)
        inputs = Inputs(
            crops, views, encoders=(encoder,), simulations=simulations, trains_on_dev=True
        )
        super().__init__(inputs, learning_rate, "cosine")
        self.camera_share = camera_share if camera_copies else 0.0
        self.attack_share = attack_share if attack_copies else 0.0
        self.head_decay, self.same_people = head_decay, same_people
        self.crop_shares = [weight / sum(crop_weights) for weight in crop_weights]
        self.backbone = network.requires_grad_(False).eval()
        self.standardise = Standardiser(network.channels)
        self.heads = Heads(network.channels, len(layers), 1)

    def configure_sources(self, count: int) -> None:
        self.held_out_heads = Heads(self.backbone.channels, len(self.backbone.stages), count)
        self.register_buffer("trains_on", torch.zeros(count, count, dtype=torch.bool))

    def check_data(self, data: AntiSpoofingData) -> None:
        """The data's own augmentation, if it has any, makes one more copy of each crop."""
        self.inputs = replace(self.inputs, copies=int(data.augments))
        super().check_data(data)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.check_data(self.datamodule)
        super().setup(stage)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        data = self.datamodule
        self.trains_on.copy_(torch.from_numpy(held_out.independent_sources(data, self.same_people)))
        # The main heads score the dev videos of a source that cannot be left out.
        left_out, dev = self._left_out(), set(data.usable(DEV))
        usable = [v not in dev or v.record.dataset in left_out for v in data.usable(TRAIN)]
        self._may_train_on = torch.tensor(usable, device=self.device)
        if not self.trainer.ckpt_path:  # An earlier training may have seen the sources.
            for weight in self.held_out_heads.parameters():
                weight.data.zero_()
        if len(data.sources) > max(1, len(left_out)):
            log.warning(
                f"{len(data.sources) - len(left_out)} of the sources cannot be left out to "
                "estimate the error on a new camera. Add one with other people and both classes."
            )

    def forward(self, batch: Batch) -> Prediction:
        features = (
            batch["features"] if "features" in batch else self.backbone.of_crops(batch["image"])
        )
        if self.training:
            self.standardise.update(features)
        features = self.standardise(features)
        return Prediction(self._pooled(self.heads(features))[:, 0], features.mean(1))

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        """Every head's squared error, in which both classes weigh the same, and its penalty."""
        features, labels, weights = self._examples(batch)
        logits = torch.cat([self.heads(features), self.held_out_heads(features)], dim=2).float()
        targets = CONFIDENT_LOGIT * (2 * labels - 1)
        errors = (logits - targets[:, None, None, None]).square().mean((1, 3))  # (N, heads)
        sources = self.trains_on.T[batch["domain"]].repeat(len(labels) // len(batch["label"]), 1)
        weights = weights[:, None] * torch.cat([torch.ones_like(sources[:, :1]), sources], dim=1)
        by_class = torch.stack([weights * (labels == label)[:, None] for label in (0, 1)])
        error = ((by_class * errors).sum(1) / by_class.sum(1).clamp(min=1e-6)).mean(0)
        decay = self.head_decay * (self.heads.penalty() + self.held_out_heads.penalty())
        return {"classification": error[0], "held_out": error[1:].sum(), "decay": decay}

    def optimizer(self) -> Optimizer:
        heads = (self.heads, self.held_out_heads)
        weights = [*(each.weight for each in heads), *self.added_losses.parameters()]
        biases: dict[str, Any] = {
            "params": [each.bias for each in heads],
            "lr": BIAS_SPEED * self.learning_rate,
        }
        return Adam([{"params": weights}, biases], self.learning_rate)

    def on_validation_start(self) -> None:
        """Held-out heads are found by the source's name. The main ones have seen its dev videos."""
        if not self._left_out():
            return
        record, dev = self.training_record, self.datamodule.usable(DEV)
        seen = {digest for each in record.seen for digest in each.videos}
        strange = (v for v in dev if v.record.dataset not in record.training["sources"])
        if video := next((v for v in strange if v.digest in seen), None):
            raise InputError(
                f"The model was trained on {video.record}, as part of one of "
                f"{record.training['sources']}. Give that source its old name to validate on it."
            )

    def dev_scores(self, batch: Batch, scores: Tensor) -> Tensor:
        if not (left_out := self._left_out()):
            return scores
        names = self.training_record.training["sources"]
        heads = [names.index(s.name) if s.name in left_out else -1 for s in self.datamodule.sources]
        head = torch.tensor(heads, device=self.device)[batch["domain"]]
        with torch.autocast(self.device.type, enabled=False):
            logits = self._pooled(self.held_out_heads(self.standardise(batch["features"])))
        own = logits.gather(1, head.clamp(min=0)[:, None])
        return torch.where(head[:, None] < 0, scores, own)

    def choose_threshold(self, dev: VideoScores) -> float:
        by_source = held_out.scores_by_source(dev, left_out := self._left_out())
        self.training_record.new_camera = held_out.new_camera_estimate(by_source, left_out)
        return held_out.new_camera_threshold(list(by_source.values()))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.eval()
        return self

    def explanation_probes(self, batch: Batch, step: int) -> list[Probe]:
        return crop_probes(self, batch)

    def _pooled(self, logits: Tensor) -> Tensor:
        """(B, crops, heads, blocks) -> (B, heads). An explanation gives one crop alone."""
        shares = self.crop_shares if logits.shape[1] > 1 else [1.0]
        weights = torch.tensor(shares, dtype=logits.dtype).to(logits.device, non_blocking=True)
        return (logits.mean(3) * weights[:, None]).sum(1)

    def _examples(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The batch and its simulated copies: (N, crops, D) features, (N,) labels and weights."""
        live = batch["label"]
        real = 1 - self.attack_share * (1 - live)
        spoiled = self.camera_share * (1 - (1 - SPOILED_LIVE) * live)
        kinds = {
            "features": (live, real * (1 - spoiled)),
            "camera_features": (live, real * spoiled),
            "attack_features": (0 * live, live * self.attack_share),
        }
        usable = self._may_train_on[batch["video"]]
        present = [(batch[n], y, weight * usable) for n, (y, weight) in kinds.items() if n in batch]
        features, labels, weights = map(torch.cat, zip(*present, strict=True))
        return self.standardise(features), labels, weights

    def _left_out(self) -> dict[str, list[str]]:
        """The sources that have held-out heads, and the sources that those are trained on."""
        names = self.training_record.training.get("sources", ())
        rows = zip(names, self.trains_on.tolist(), strict=True) if names else ()
        return {name: list(compress(names, row)) for name, row in rows if any(row)}
