"""A large dev set is sampled to select weights, and scored whole for the threshold."""

import json
import math
from collections import Counter
from pathlib import Path

import pytest
import torch
import yaml
from pytorch_lightning.callbacks import LambdaCallback, ModelCheckpoint

from data_modules.cache.store import Video
from data_modules.catalog.records import Record
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.loading import subsets
from lightning_fas import Detector
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.training.config import CONFIGS
from tests.lightning_fas.test_trainer import new_model, new_trainer

# Training videos, and live and attack dev videos, of O, C and I and of CelebA-Spoof.
PROTOCOL_B = {"O": (3600, 270, 1080), "C": (552, 12, 36), "I": (840, 60, 300)}
WITH_CELEBA = PROTOCOL_B | {"celeba": (559_000, 660, 1340)}


@pytest.fixture
def _dev_is_large(monkeypatch):
    monkeypatch.setattr(subsets, "SMALL_DEV", 0)
    monkeypatch.setattr(subsets, "FEWEST_VALIDATED", 4)


def dev_videos(counts):
    return [
        Video(Record(name, Path(), f"{label}/{k}", label), count=1 if name == "celeba" else 8)
        for name, (_, *sizes) in counts.items()
        for label, size in zip(("live", "attack"), sizes, strict=True)
        for k in range(size)
    ]


@pytest.mark.parametrize("counts", [PROTOCOL_B, WITH_CELEBA])
def test_every_recipe_validates_on_under_15_percent_of_the_items_that_it_runs(counts):
    data, videos = AntiSpoofingData(), dev_videos(counts)
    data.inputs, data.videos = new_model().inputs, {"dev": videos}
    recipes = [yaml.safe_load(path.read_text()) for path in CONFIGS.glob("*.yaml")]
    for settings in (recipe["data"] for recipe in recipes if "model" in recipe):
        data.batch_size, data.epoch_steps = settings["batch_size"], settings.get("epoch_steps")
        steps = data.steps_per_epoch(sum(train for train, *_ in counts.values()))
        validated = sum(map(len, data.sample_dev(steps)))
        assert 0 < validated < 0.15 * (validated + steps * data.batch_size)


def test_the_sample_is_balanced_and_prefers_more_videos_to_more_frames():
    videos = dev_videos(WITH_CELEBA)
    positions = [range(video.count) for video in videos]
    sample = subsets.sampled_positions(videos, positions, 152)
    chosen = [video.record for video, own in zip(videos, sample, strict=True) if own]
    sizes = Counter((record.dataset, record.label) for record in chosen)
    assert sizes.pop(("C", "live")) == 12 and list(sizes.values()) == [20] * 7
    assert subsets.sampled_positions(videos[:3], positions[:3], 7) == [[2, 6]] * 3


@pytest.mark.usefixtures("_dev_is_large")
def test_a_plain_trainer_selects_on_a_sample_and_ends_with_the_exact_threshold(corpus, tmp_path):
    data = AntiSpoofingData(["C", "M"], "I", corpus, batch_size=12, epoch_steps=2)
    model, best, seen = new_model("multi_branch"), ModelCheckpoint(tmp_path, monitor="dev/loss"), []
    noted = LambdaCallback(on_validation_batch_end=lambda *args: seen.append(args[3]["video"]))
    options = {"precision": "bf16-mixed", "num_sanity_val_steps": 0, "enable_checkpointing": True}
    rounded = []
    model.register_forward_hook(lambda *_: rounded.append(torch.is_autocast_enabled("cpu")))
    (trainer := new_trainer(best, noted, max_steps=4, **options)).fit(model, data)
    assert len(seen) == 2 and len(seen[0]) == 4 and torch.equal(*seen)
    assert rounded[:6] == [True] * 6 and not any(rounded[6:]) and model.training
    dev, threshold = model.training_record.dev[""], model.threshold
    assert len(dev.values) == len(data.videos["dev"]) > 4

    with pytest.raises(InputError, match="no threshold"):
        Detector.load(best.best_model_path)
    loaded = type(model).load_from_checkpoint(best.best_model_path)
    new_trainer().validate(loaded, data, verbose=False)
    assert loaded.threshold == threshold
    assert loaded.training_record.dev[""].values.tolist() == dev.values.tolist()
    [figures] = trainer.test(model, data, best.best_model_path, verbose=False)
    assert figures["test/threshold"] == pytest.approx(threshold) and model.threshold == threshold


def test_a_limit_on_validation_batches_does_not_reach_the_threshold(corpus):
    data, model = AntiSpoofingData(["C"], "M", corpus, batch_size=4, epoch_steps=2), new_model()
    during = []
    noted = LambdaCallback(on_train_epoch_end=lambda _, module: during.append(module.threshold))
    new_trainer(noted, max_steps=2, limit_val_batches=1).fit(model, data)
    assert math.isnan(during[0]) and math.isfinite(model.threshold)
    assert len(model.training_record.dev[""].values) == len(data.videos["dev"])


@pytest.mark.usefixtures("_dev_is_large")
def test_fit_scores_all_of_dev_once_after_its_stages(cli, fit_args, model, tmp_path, monkeypatch):
    loaders, whole = [], AntiSpoofingData.whole_dev_dataloader
    monkeypatch.setattr(
        AntiSpoofingData, "whole_dev_dataloader", lambda data: loaders.append(1) or whole(data)
    )
    cli(*fit_args(model, tmp_path))
    result = json.loads((tmp_path / "result.json").read_text())
    dev = read_scores(tmp_path / "scores-dev.csv").scores
    sizes = {stage["dev_sample_videos"] for stage in result["stages"].values()}
    assert len(loaders) == 1 and len(dev.values) == result["dev_videos"]
    if model == "linear_probe":
        assert sizes == {None}
    else:
        assert sizes == {4} and result["threshold"] == dev.eer_threshold
