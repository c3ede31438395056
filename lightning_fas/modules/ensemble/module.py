"""The stacked ensemble as one model, and the order of its stages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from data_modules.catalog.records import TRAIN, Record
from data_modules.catalog.splits import make_folds
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.inputs import Inputs
from data_modules.loading.features import Encoder
from data_modules.numerics import seeded
from data_modules.segments import Segments
from data_modules.transforms.synthesis import BlendViews
from data_modules.transforms.views import Batch
from lightning_fas.modules.base import AntiSpoofingModule, Schedule, Stage
from lightning_fas.modules.ensemble.explanations import alpha_probes
from lightning_fas.modules.ensemble.network import Cell, ImageClassifier, SequenceClassifier
from lightning_fas.modules.ensemble.stages import CnnPlan, CnnStage, SequencePlan, SequenceStage
from lightning_fas.modules.gathering import valid_steps
from lightning_fas.modules.probes import Probe
from lightning_fas.modules.scoring import Prediction
from lightning_fas.networks.backbone import Backbone

FOLDS_UNSEEN = {"lstm": 1, "bilstm": 2, "gru": 3}


class StackedEnsemble(AntiSpoofingModule):
    """CNNs on blended segments, recurrent base models, and a GRU over them (Muhammad et al.).

    Args:
        alphas: One CNN is trained on the blends at each.
        base_models: The recurrent network on each CNN. A single one gets no meta-model, and with
            none a single CNN gives the score.
        size: Side of the frames, in pixels.
        segment_length: Frames in a segment.
        matcher: How camera motion is found: freak (needs OpenCV contrib), flow or none.
        fill_border: Fill the stabilised mean's dark border from the first frame.
        window: Consecutive segments that a recurrent network sees at once.
        folds: Folds of the training groups. The last is kept for the meta-model.
        backbone: The CNNs' timm model.
        pretrained: Start them from its pretrained weights.
        cnn_optimizer: sgd has momentum 0.9.
        cnn_learning_rate: Ten times as much on the new head.
        cnn_schedule: Of that rate.
        lstm_units: Size of an LSTM base model.
        bilstm_units: Size of each direction of a BiLSTM base model.
        gru_units: Size of a GRU base model.
        base_learning_rate: Of the base models' Adam.
        meta_units: Size of the meta-model.
        meta_learning_rate: Of its Adam; gradients are clipped at 1.
        patience: A stage stops after this many validations without a better dev loss.
    """

    def __init__(
        self,
        alphas: Sequence[float] = (0.5, 1.0, 1.5),
        base_models: Sequence[Cell] = ("lstm", "bilstm", "gru"),
        size: int = 224,
        segment_length: int = 40,
        matcher: Literal["freak", "flow", "none"] = "freak",
        fill_border: bool = True,
        window: int = 3,
        folds: int = 5,
        backbone: str = "densenet201.tv_in1k",
        pretrained: bool = True,
        cnn_optimizer: Literal["sgd", "adam"] = "sgd",
        cnn_learning_rate: float = 1e-4,
        cnn_schedule: Schedule = "constant",
        lstm_units: int = 500,
        bilstm_units: int = 20,
        gru_units: int = 20,
        base_learning_rate: float = 1e-4,
        meta_units: int = 100,
        meta_learning_rate: float = 0.01,
        patience: int | None = 10,
    ) -> None:
        if len(alphas) != max(1, len(base_models)) or len(set(alphas)) < len(alphas):
            raise InputError("model.alphas must be distinct, one for each of model.base_models.")
        if folds < 2 or window < 1:
            raise InputError("model.folds must be at least 2, and model.window at least 1.")
        segments = Segments(size, segment_length, matcher)
        super().__init__(Inputs(segments, BlendViews(alphas, fill_border), window=window))
        self.folds = folds
        training = (cnn_optimizer, cnn_learning_rate, cnn_schedule, patience, range(folds - 1))
        self.cnn_plans = [
            CnnPlan(alpha, segments, fill_border, backbone, pretrained, *training)
            for alpha in alphas
        ]
        units = {"lstm": lstm_units, "bilstm": bilstm_units, "gru": gru_units}
        self.base_plans = [
            SequencePlan(
                name=f"{cell}-{alpha:g}",
                cell=cell,
                units=units[cell],
                learning_rate=base_learning_rate,
                patience=patience,
                window=window,
                folds=range(max(1, folds - FOLDS_UNSEEN[cell])),
            )
            for cell, alpha in zip(base_models, alphas, strict=False)
        ]
        self.meta_plan = None
        if len(base_models) > 1:
            self.meta_plan = SequencePlan(
                name="meta",
                cell="gru",
                units=meta_units,
                learning_rate=meta_learning_rate,
                patience=patience,
                window=window,
                folds=range(folds - 1, folds),
                clip=1.0,
            )
            self.part_names = tuple(plan.name for plan in self.base_plans)
        self._build_networks()

    def _build_networks(self) -> None:
        """Each has its own seed, so that it starts alike in every ablation that shares it."""
        seed = int(torch.randint(2**31, ()))
        self.cnns, self.bases, self.meta = nn.ModuleList(), nn.ModuleList(), None
        for cnn in self.cnn_plans:
            with seeded(seed, cnn.name):
                backbone = Backbone(cnn.backbone, -1, cnn.pretrained, cnn.segments.size)
                self.cnns.append(ImageClassifier(backbone))
        for base in self.base_plans:
            with seeded(seed, base.name):
                self.bases.append(SequenceClassifier(base.cell, backbone.channels, base.units))
        if meta := self.meta_plan:
            with seeded(seed, meta.name):
                self.meta = SequenceClassifier(meta.cell, len(self.bases), meta.units)

    def assign_folds(self, data: AntiSpoofingData) -> list[list[Record]]:
        """The folds of the training records; once `data` is prepared, of the usable ones."""
        groups = data.splits.groups
        if TRAIN in data.videos:
            usable = {video.record for video in data.usable(TRAIN)}
            groups = [[record for record in group if record in usable] for group in groups]
        return make_folds([group for group in groups if group], self.folds, data.split_seed)

    def configure_stages(self, data: AntiSpoofingData) -> list[Stage]:
        """Each CNN and then its base model, and last the meta-model."""
        folds, stages, encoders = self.assign_folds(data), [], []

        def add(module: AntiSpoofingModule, *plans: CnnPlan | SequencePlan) -> None:
            records = {record for number in plans[-1].folds for record in folds[number]}
            stages.append(Stage(plans[-1].name, module, records, settings=plans))

        for k, plan in enumerate(self.cnn_plans):
            cnn: Any = self.cnns[k]
            add(CnnStage(cnn, plan), plan)
            encoders.append(Encoder(cnn.without_head(), plan.views()))
            if self.base_plans:
                base: Any = self.bases[k]
                inputs = replace(self.inputs, encoders=(encoders[k],))
                add(SequenceStage(base, self.base_plans[k], inputs), plan, self.base_plans[k])
        if self.meta and self.meta_plan:
            inputs = replace(self.inputs, encoders=tuple(encoders))
            meta = SequenceStage(self.meta, self.meta_plan, inputs, list(self.bases))
            add(meta, *self.cnn_plans, *self.base_plans, self.meta_plan)
        return stages

    def explanation_probes(self, batch: Batch, step: int) -> list[Probe]:
        return alpha_probes(self, batch, step)

    def forward(self, batch: Batch) -> Prediction:
        """`image` (B, T, alphas, 3, H, W) -> (B, T) logits. Without `length`, nothing is padded."""
        length = batch.get("length")
        seen = [self._per_segment(cnn, batch, k) for k, cnn in enumerate(self.cnns)]
        if not self.bases:
            return Prediction(*seen[0])
        bases = [
            base(features, length) for base, (_, features) in zip(self.bases, seen, strict=True)
        ]
        if self.meta is None:
            return Prediction(*bases[0])
        logits = [each for each, _ in bases]
        final = self.meta(torch.stack(logits, dim=-1).sigmoid(), length)[0]
        states = torch.cat([each for _, each in bases], dim=-1)
        return Prediction(final, states, dict(zip(self.part_names, logits, strict=True)))

    def _per_segment(self, cnn: nn.Module, batch: Batch, alpha: int) -> tuple[Tensor, Tensor]:
        """(B, T) logits and (B, T, D) features. Padding, two thirds of a still, is not computed."""
        images = batch["image"][:, :, alpha]
        if "length" not in batch:
            logits, features = cnn(images.flatten(0, 1))
            return logits.reshape(images.shape[:2]), features.reshape(*images.shape[:2], -1)
        valid = valid_steps(batch, images)
        logits, features = (
            output.new_zeros(*valid.shape, *output.shape[1:]).index_put((valid,), output)
            for output in cnn(images[valid])
        )
        return logits, features
