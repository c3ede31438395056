"""The half of every model that scores videos, holds the threshold, and is saved and loaded."""

import inspect
import io
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.parsing import collect_init_args
from torch import Tensor

from data_modules.catalog.records import DEV, TEST
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError, check_version
from data_modules.faces import FaceDetector
from data_modules.inputs import Inputs
from data_modules.numerics import full_precision
from data_modules.progress import progress_bar
from data_modules.transforms.views import Batch
from lightning_fas.evaluation.metrics import balanced_cross_entropy, summarise
from lightning_fas.evaluation.summary import RATES
from lightning_fas.modules.building import build_imported, public_path
from lightning_fas.modules.checkpoint import (
    FORMAT_VERSION,
    NO_SCORES,
    TrainingRecord,
    plain_values,
    read_checkpoint,
)
from lightning_fas.modules.gathering import VideoRows, VideoScores
from lightning_fas.modules.leaks import refuse_leaks

DEV_LOSS = "dev/loss"
CONFIDENT_LOGIT = 4.0
"""What a squared error aims at: a probability of 98%."""
NO_THRESHOLD = (
    "The model has no threshold, as these weights were saved during training and have not scored "
    "the whole dev set. Call trainer.validate with the sources' data, then trainer.save_checkpoint."
)


@dataclass
class Prediction:
    """What a model makes of a batch. For a batch of windows, shapes start (B, T)."""

    logits: Tensor
    """(B,); higher is live."""
    embedding: Tensor
    """(B, D): the features that the logits were read from."""
    parts: dict[str, Tensor] = field(default_factory=dict)
    """Logits of the sub-models in `part_names`, which get figures of their own."""
    extras: dict[str, Tensor] = field(default_factory=dict)
    """Anything else that the losses need."""


class ScoringModule(LightningModule):
    """Validates, tests and predicts by the video. `AntiSpoofingModule` adds the training."""

    part_names: tuple[str, ...] = ()

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        frames = collect_init_args(inspect.currentframe(), [], classes=(ScoringModule,))  # type: ignore[arg-type]
        saved = plain_values(frames[-1])  # The last constructor is the one that the user called.
        self.save_hyperparameters(ignore=[name for f in frames for name in f if name not in saved])
        self.hparams.update(saved)
        self.unsaved_arguments = sorted(frames[-1].keys() - saved.keys())
        self.inputs = inputs
        self.threshold = math.nan
        """Scores at or above it are accepted as live. Only all of dev, in float32, sets it."""
        self.training_record = TrainingRecord()
        self.video_scores: dict[str, VideoScores] = {}
        """The latest scores of `dev` and of `test`."""
        self.video_rows = VideoRows()

    def forward(self, batch: Batch) -> Prediction:
        raise NotImplementedError

    def score(self, batch: Batch) -> Tensor:
        """Float32 rows of the logit and then each part's logit: (B, K) or (B, T, K)."""
        return self._outputs(batch)["scores"]

    def dev_scores(self, batch: Batch, scores: Tensor) -> Tensor:
        """What counts as the `scores` of a dev batch. A model that trains on dev gives others."""
        return scores

    def choose_threshold(self, dev: VideoScores) -> float:
        """The papers' rule: where the dev set's two error rates are equal."""
        return dev.parts[""].eer_threshold

    def to_channels_last(self) -> Self:
        """Convolutions are faster so, and results change only by rounding."""
        for weight in self.parameters():
            if weight.dim() == 4:  # `to` would fail on a 3-D convolution.
                weight.data = weight.data.to(memory_format=torch.channels_last)
        return self

    @property
    def dev_loss(self) -> float:
        """The class-balanced cross-entropy of the latest validation."""
        return balanced_cross_entropy(self.video_scores[DEV].parts[""])

    @property
    def datamodule(self) -> AntiSpoofingData:
        if not isinstance(data := getattr(self.trainer, "datamodule", None), AntiSpoofingData):
            raise InputError("Give the Trainer datamodule=AntiSpoofingData(...), not loaders.")
        return data

    def setup(self, stage: str) -> None:
        self.video_rows.reset()  # An earlier loop may have been cut short.
        self.to_channels_last()

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        """A sample of dev only selects weights, for which the Trainer's precision is enough."""
        outputs = self._stacked(self(batch)) if self._on_dev_sample else self._outputs(batch)
        self.video_rows.update(batch, self.dev_scores(batch, outputs["scores"]))
        return outputs

    def test_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        outputs = self._outputs(batch)
        self.video_rows.update(batch, outputs["scores"])
        return outputs

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """The logit of each crop or segment."""
        return ScoringModule.test_step(self, batch, batch_idx)["scores"][..., 0]

    def on_validation_epoch_end(self) -> None:
        scores = self._gather(DEV, self._on_dev_sample)
        scored = sum(map(len, scores.items.values()))
        whole = scored == sum(video.count for video in self.datamodule.usable(DEV))
        exact = whole and not (self._on_dev_sample or self.trainer.sanity_checking)
        if exact and math.isnan(self.threshold):
            self._set_threshold(scores)
        dev = scores.parts[""]
        figures = {DEV_LOSS: self.dev_loss, "dev/eer": dev.eer, "dev/auc": dev.auc}
        self.log_dict({name: float(value) for name, value in figures.items()}, sync_dist=True)

    @torch.no_grad()
    def ensure_threshold(self) -> None:
        """Inside a Trainer's run: if there is none, set it from all of the sources' dev data."""
        trainer, data = self.trainer, self.datamodule
        trained_on = self.training_record.training.get("sources")
        if not math.isnan(self.threshold) or trained_on != [each.name for each in data.sources]:
            return
        loader, title = data.whole_dev_dataloader(), "Scoring dev" * trainer.is_global_zero
        with self._validating(), progress_bar(title, len(loader), "batch") as bar:
            self.on_validation_start()
            for batch in map(trainer.strategy.batch_to_device, loader):
                self.video_rows.update(batch, self.dev_scores(batch, self.score(batch)))
                bar.update()
        self._set_threshold(self._gather(DEV))

    def on_predict_start(self) -> None:
        self.ensure_threshold()

    def on_test_start(self) -> None:
        self.ensure_threshold()
        if math.isnan(self.threshold):
            raise InputError(NO_THRESHOLD)
        data = self.datamodule
        refuse_leaks(self.training_record.seen, data, data.usable(TEST))

    def on_test_epoch_end(self) -> None:
        dev = self.training_record.dev.get("", NO_SCORES)
        figures = summarise(dev, self._gather(TEST).parts[""], self.threshold)
        known = [name for name in ("threshold", *RATES) if not math.isnan(figures[name])]
        self.log_dict({f"test/{name}": float(figures[name]) for name in known}, sync_dist=True)

    def on_predict_epoch_end(self) -> None:
        """Makes `trainer.predict` return the rows of a score file, one a video, on every rank."""
        rows = self._gather(TEST).score_file().rows
        self.trainer.predict_loop.predictions[:] = [
            row | {"accepted": row["score"] >= self.threshold} for row in rows
        ]

    def get_extra_state(self) -> Tensor:
        """The threshold, or infinity for none. A buffer would be rounded with the weights."""
        return torch.tensor(self.threshold, dtype=torch.float64, device="cpu").nan_to_num(math.inf)

    def set_extra_state(self, state: Tensor) -> None:
        self.threshold = float(state) if state.isfinite() else math.nan

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        hparams = plain_values(dict(self.hparams))
        checkpoint |= self.training_record.to_checkpoint()
        checkpoint |= {"threshold": float(self.threshold), "hyper_parameters": hparams}
        checkpoint["unsaved_arguments"] = self.unsaved_arguments
        arguments = {name: value for name, value in hparams.items() if not name.startswith("_")}
        spec = {"class_path": public_path(type(self)), "init_args": arguments}
        checkpoint["config"].setdefault("model", spec)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        check_version("The checkpoint", checkpoint["format_version"], FORMAT_VERSION)
        if lost := set(checkpoint.get("unsaved_arguments", ())) - set(self.unsaved_arguments):
            raise InputError(
                f"The checkpoint could not hold the model's {', '.join(sorted(lost))}, which is no "
                "plain value. Pass it to load_from_checkpoint."
            )
        self.training_record = TrainingRecord.from_checkpoint(checkpoint)
        threshold = torch.tensor(checkpoint["threshold"], dtype=torch.float64)
        checkpoint["state_dict"]["_extra_state"] = threshold
        if spec := checkpoint["config"].get("data", {}).get("detector"):
            self.inputs = self.inputs.with_detector(build_imported(FaceDetector, spec))

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        try:
            return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)
        except KeyError:  # Format 1 lacks Lightning's own keys.
            torch.save(read_checkpoint(Path(checkpoint_path)), upgraded := io.BytesIO())
            upgraded.seek(0)
            return super().load_from_checkpoint(upgraded, *args, **kwargs)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The views follow the model between devices, though they are not among its weights."""
        self.inputs.views._apply(fn)
        return super()._apply(fn, recurse)

    @property
    def _on_dev_sample(self) -> bool:
        return self.trainer.state.fn == "fit" and self.datamodule.dev_sample is not None

    @contextmanager
    def _validating(self) -> Iterator[None]:
        """Eval mode, and a Trainer state in which the DataModule does not augment."""
        stage, modes = self.trainer.state.stage, [(part, part.training) for part in self.modules()]
        self.trainer.validating = True
        self.eval()
        try:
            yield
        finally:
            self.trainer.state.stage = stage
            for part, mode in modes:
                part.training = mode

    def _set_threshold(self, dev: VideoScores) -> None:
        self.threshold, self.training_record.dev = self.choose_threshold(dev), dev.parts

    def _outputs(self, batch: Batch) -> dict[str, Tensor]:
        with full_precision(self.device):
            return self._stacked(self(batch))

    def _stacked(self, prediction: Prediction) -> dict[str, Tensor]:
        logits = [prediction.logits, *(prediction.parts[name] for name in self.part_names)]
        scores = torch.stack([each.float() for each in logits], dim=-1)
        return {"scores": scores, "embedding": prediction.embedding}

    def _gather(self, split: str, sampled: bool = False) -> VideoScores:
        data, usable = self.datamodule, self.datamodule.usable(split)
        rows = {usable[number]: own for number, own in self.video_rows.compute()}
        self.video_rows.reset()
        if broken := next((video for video in rows if not np.isfinite(rows[video]).all()), None):
            raise InputError(
                f"The model's score for {broken.record} is NaN or infinite. Train it with a lower "
                "learning rate, or with --trainer.precision 32-true."
            )
        videos = usable if sampled else data.videos[split]  # Those without a score would swamp it.
        self.video_scores[split] = VideoScores.of(videos, rows, ("", *self.part_names))
        return self.video_scores[split]
