"""Training a linear head, and as much of its backbone as is asked for."""

from collections.abc import Sequence
from typing import Literal, Self

from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss
from torch.optim import Adam, Optimizer

from data_modules.errors import InputError
from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.loading.features import Encoder
from data_modules.transforms.views import Batch, ContextViews
from lightning_fas.modules.backbone_classifier.network import RunningCentre, lora_adapters
from lightning_fas.modules.base import AntiSpoofingModule, Schedule
from lightning_fas.modules.probes import Probe, crop_probes
from lightning_fas.modules.scoring import CONFIDENT_LOGIT, Prediction
from lightning_fas.networks.backbone import Backbone, Pooling


class BackboneClassifier(AntiSpoofingModule):
    """Any timm backbone on one or more crops of the face, with a linear head.

    The head is trained on each crop alone, so it cannot lean on a bezel that only the widest shows.
    The score is the mean over the crops.

    Args:
        backbone: The timm model.
        pretrained: Start it from its pretrained weights.
        crop_size: Side of each crop, in pixels.
        margins: One crop for each: how much larger than the face it is.
        frames: Frames of each video.
        layers: The blocks of a vision transformer, or stages of another model, to read; from 0.
        pooling: A transformer's class token, the mean of its patches, or both.
        tuning: Train the head only, with LoRA on query and value, or the whole backbone.
        lora_rank: Rank of those adapters.
        cached_copies: For a frozen backbone, cache the features of each crop and of this many
            augmented copies, and train on those. Unset, it runs at every step.
        learning_rate: Of the backbone or its adapters.
        head_learning_rate: Of the head.
        head_decay: Weight of the L2 penalty on the head.
        head_loss: Cross-entropy, or squared error, which on frozen features is ridge regression.
        schedule: Of both rates.
        patience: Stop after this many validations without a better dev loss.
    """

    def __init__(
        self,
        backbone: str = "vit_base_patch16_clip_quickgelu_224.openai",
        pretrained: bool = True,
        crop_size: int = 224,
        margins: Sequence[float] = (0.3,),
        frames: int = 8,
        layers: Sequence[int] = (-1,),
        pooling: Pooling = "token",
        tuning: Literal["frozen", "lora", "full"] = "full",
        lora_rank: int = 8,
        cached_copies: int | None = None,
        learning_rate: float = 1e-6,
        head_learning_rate: float = 1e-4,
        head_decay: float = 0.0,
        head_loss: Literal["logistic", "squared"] = "logistic",
        schedule: Schedule = "constant",
        patience: int | None = None,
    ) -> None:
        if not margins or not layers or lora_rank < 1 or (cached_copies or 0) < 0:
            raise InputError(
                "model.margins, layers, lora_rank or cached_copies is empty or too low."
            )
        if cached_copies is not None and (tuning != "frozen" or not pretrained):
            raise InputError(
                "Only a frozen, pretrained backbone has model.cached_copies; set null."
            )
        crops = FaceCrops(crop_size, margins[0], frames, tuple(margins[1:]))
        views, network = ContextViews(), Backbone(backbone, layers, pretrained, crop_size, pooling)
        encoders = () if cached_copies is None else (Encoder(network, views, published=True),)
        inputs = Inputs(crops, views, encoders=encoders, copies=cached_copies or 0)
        super().__init__(inputs, learning_rate, schedule, patience)
        self.tuning, self.head_loss = tuning, head_loss
        self.head_learning_rate, self.head_decay = head_learning_rate, head_decay
        self.backbone = network
        self.backbone.requires_grad_(tuning == "full")
        self.adapters = lora_adapters(network, lora_rank) if tuning == "lora" else nn.ModuleList()
        width = self.backbone.channels
        self.centre = RunningCentre(width) if tuning == "frozen" else nn.Identity()
        self.head = nn.Linear(width, 1)
        if tuning == "frozen":  # The problem is convex, and a random start only adds noise.
            nn.init.zeros_(self.head.weight)
        self.train()

    def forward(self, batch: Batch) -> Prediction:
        raw = batch["features"] if "features" in batch else self.backbone.of_crops(batch["image"])
        features = self.centre(raw)
        logits = self.head(features).squeeze(-1)
        return Prediction(logits.mean(1), features.mean(1), extras={"crop_logits": logits})

    def losses(self, prediction: Prediction, batch: Batch) -> dict[str, Tensor]:
        logits = prediction.extras["crop_logits"].float()
        labels = batch["label"][:, None].expand_as(logits)
        decay = {"decay": self.head_decay * self.head.weight.square().sum()}
        if self.head_loss == "squared":
            error = mse_loss(logits, CONFIDENT_LOGIT * (2 * labels - 1)) / 2
        else:
            error = binary_cross_entropy_with_logits(logits, labels)
        return {"classification": error} | (decay if self.head_decay else {})

    def optimizer(self) -> Optimizer:
        tuned = [*self.backbone.parameters(), *self.adapters.parameters()]
        new = [*self.head.parameters(), *self.added_losses.parameters()]
        groups = [
            {"params": [w for w in tuned if w.requires_grad], "lr": self.learning_rate},
            {"params": new, "lr": self.head_learning_rate},
        ]
        return Adam(groups)

    def train(self, mode: bool = True) -> Self:
        """A frozen backbone keeps its batch statistics too."""
        super().train(mode)
        self.backbone.train(mode and self.tuning != "frozen")
        return self

    def explanation_probes(self, batch: Batch, step: int) -> list[Probe]:
        return crop_probes(self, batch)
