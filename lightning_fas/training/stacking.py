"""Training the stacked ensemble: CNNs, their features, base models, and then the meta-model."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from data_modules.cache.store import Video
from data_modules.catalog.groups import make_folds
from data_modules.catalog.records import Record
from data_modules.datamodule import AntiSpoofingData
from data_modules.loading.loaders import FeatureData, Features
from lightning_fas.modules import StackedEnsemble
from lightning_fas.modules.ensemble import CnnPlan
from lightning_fas.modules.ensemble_stages import CnnStage
from lightning_fas.runs.model_file import save_tensors
from lightning_fas.training.checkpoints import load_tensors
from lightning_fas.training.ranks import on_main
from lightning_fas.training.scoring import run_over
from lightning_fas.training.stages import Stages


def assign_folds(
    model: StackedEnsemble, data: AntiSpoofingData, records: Iterable[Record]
) -> dict[Record, int]:
    """The fold of each of `records`, which are the training records or those that are usable."""
    kept = set(records)
    groups = [[record for record in group if record in kept] for group in data.splits.groups]
    folds = make_folds([group for group in groups if group], model.folds, data.split_seed)
    return {record: number for number, fold in enumerate(folds) for record in fold}


def stage_settings(model: StackedEnsemble) -> dict[str, object]:
    """What each stage depends on, by its name."""
    settings: dict[str, object] = {plan.name: plan for plan in model.cnn_plans}
    for plan, base_plan in zip(model.cnn_plans, model.base_plans, strict=False):
        settings[base_plan.name] = (plan, base_plan)
    if model.meta_plan:
        settings[model.meta_plan.name] = (model.cnn_plans, model.base_plans, model.meta_plan)
    return settings


def train_stack(model: StackedEnsemble, data: AntiSpoofingData, stages: Stages) -> None:
    """Train every stage that is not done, and put the weights into `model`."""
    fold_of = assign_folds(model, data, (video.record for video in data.train))

    def in_folds(folds: range) -> list[Video]:
        return [video for video in data.train if fold_of[video.record] in folds]

    meta_videos = [*in_folds(range(model.folds - 1, model.folds)), *data.dev]
    settings, logits = stage_settings(model), []
    for k, plan in enumerate(model.cnn_plans):
        segments = data.copy_with(
            inputs=plan.inputs(), window=None, train=in_folds(range(model.folds - 1))
        )
        cnn = stages.train(plan.name, settings[plan.name], plan.stage, segments)
        model.cnns[k].load_state_dict(cnn.network.state_dict())
        if model.base_plans:
            base_plan = model.base_plans[k]
            features = _features(cnn, plan, segments, [*data.train, *data.dev], stages)
            sequences = FeatureData(features, in_folds(base_plan.folds), like=data)
            base = stages.train(
                base_plan.name, settings[base_plan.name], base_plan.stage, sequences
            )
            model.bases[k].load_state_dict(base.network.state_dict())
            logits.append(run_over(base, base.score, sequences, meta_videos, stages.trainer, ""))
    if model.meta_plan and model.meta:
        probabilities = {
            video: torch.from_numpy(np.hstack([each[video] for each in logits])).sigmoid().numpy()
            for video in meta_videos
        }
        stacked = FeatureData(probabilities, in_folds(model.meta_plan.folds), like=data)
        name = model.meta_plan.name
        meta = stages.train(name, settings[name], model.meta_plan.stage, stacked)
        model.meta.load_state_dict(meta.network.state_dict())


def _features(
    cnn: CnnStage, plan: CnnPlan, data: AntiSpoofingData, videos: Sequence[Video], stages: Stages
) -> Features:
    """The CNN's pooled features of every segment, kept beside its weights."""
    path = stages.place(plan.name, plan) / "features.pt"
    with stages.lock(path.parent):
        if not (stored := load_tensors(path)):
            title = f"{plan.name} features"
            features = run_over(cnn, cnn.embed, data, videos, stages.trainer, title)
            stored = {"features": torch.from_numpy(np.concatenate(list(features.values())))}
            on_main(lambda: save_tensors(stored, path))
    rows = stored["features"].split([video.count for video in videos])
    return {video: own.numpy() for video, own in zip(videos, rows, strict=True)}
