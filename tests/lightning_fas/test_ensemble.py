import json
import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from data_modules.loading.loaders import stack_window
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.building import build
from lightning_fas.modules.ensemble.stages import CnnStage
from lightning_fas.runs.model_file import load_model
from lightning_fas.training.config import load_config
from lightning_fas.training.stages import StageRunner

STAGES = ["cnn-0.5", "lstm-0.5", "cnn-1", "bilstm-1", "cnn-1.5", "gru-1.5", "meta"]


def segments(count, seed):
    chance = np.random.default_rng(seed)
    shapes = {"mean": (32, 32, 3), "coverage": (32, 32, 1), "first": (32, 32, 3)}
    return [
        {name: chance.integers(256, size=shape, dtype=np.uint8) for name, shape in shapes.items()}
        for _ in range(count)
    ]


@torch.no_grad()
def score(model, windows, size):
    batch = default_collate([stack_window(window, size) for window in windows])
    return model.score(model.inputs.views(batch))


def test_the_papers_recipe_has_the_papers_sizes():
    model = build(AntiSpoofingModule, load_config("ensemble").settings["model"])
    layers = [network.rnn for network in (*model.bases, model.meta)]
    assert [(type(r).__name__, r.input_size, r.hidden_size, r.bidirectional) for r in layers] == [
        ("LSTM", 1920, 500, False),
        ("LSTM", 1920, 20, True),
        ("GRU", 1920, 20, False),
        ("GRU", 3, 100, False),
    ]
    groups = CnnStage(model.cnns[0], model.cnn_plans[0]).optimizer().param_groups
    assert [(group["lr"], group["momentum"]) for group in groups] == [(1e-4, 0.9), (1e-3, 0.9)]


def test_a_score_is_the_same_alone_in_any_batch_and_in_any_order(runs):
    model = load_model(runs["ensemble"] / "model.ckpt")
    windows = [segments(count, seed) for seed, count in enumerate([1, 3, 2, 1])]
    together, backwards = score(model, windows, 3), score(model, windows[::-1], 5).flip(0)
    for k, window in enumerate(windows):
        alone = score(model, [window], len(window))[0]
        torch.testing.assert_close(together[k, : len(window)], alone, atol=1e-6, rtol=0)
        torch.testing.assert_close(backwards[k, : len(window)], alone, atol=1e-6, rtol=0)
    assert not torch.equal(together[0, 0], together[3, 0])


def test_each_stage_trains_on_its_own_folds(cli, fit_args, tmp_path, monkeypatch):
    seen, train = {}, StageRunner.train

    def spy(self, stage, place):
        data = stage.feed(self.data)
        seen[stage.name] = {(v.record.dataset, v.record.subject) for v in data.usable("train")}
        seen["dev"] = {(v.record.dataset, v.record.subject) for v in data.usable("dev")}
        return train(self, stage, place)

    monkeypatch.setattr(StageRunner, "train", spy)
    progress = cli(*fit_args("ensemble", tmp_path)).err
    assert [len(seen[name]) for name in STAGES] == [8, 8, 8, 6, 8, 4, 2]
    assert all(seen["meta"].isdisjoint(seen[name]) for name in STAGES[:-1])
    assert all(seen["dev"].isdisjoint(seen[name]) for name in STAGES)
    assert all(f"{name}: 100%" in progress for name in STAGES)


def test_the_one_model_file_gives_each_stages_own_dev_figures(runs):
    result = json.loads((runs["ensemble"] / "result.json").read_text())
    saved = load_model(runs["ensemble"] / "model.ckpt").training_record
    assert list(result["stages"]) == STAGES
    assert list(result["base_models"]) == ["lstm-0.5", "bilstm-1", "gru-1.5"]
    for part, dev in saved.dev.items():
        loss = (np.logaddexp(0, -dev.live).mean() + np.logaddexp(0, dev.attacks).mean()) / 2
        assert loss == pytest.approx(
            result["stages"][part or "meta"]["history"][0]["dev/loss"], abs=1e-6
        )
    for part, figures in result["base_models"].items():
        assert figures["threshold"] == saved.dev[part].eer_threshold


def test_finished_stages_are_skipped(cli, fit_args, runs, tmp_path):
    folder = shutil.copytree(runs["ensemble"], tmp_path / "run")
    for path in (
        folder / "result.json",
        folder / "model.ckpt",
        *folder.glob("stages/*/[gm]*/best.pt"),
    ):
        path.unlink()
    progress = cli(*fit_args("ensemble", folder)).err
    assert [name for name in STAGES if f"{name}: already trained" not in progress] == STAGES[-2:]
    for name in ("scores-test.csv", "result.json"):
        assert (folder / name).read_text() == (runs["ensemble"] / name).read_text()


def test_a_stage_stops_when_its_dev_loss_stops_falling(cli, fit_args, tmp_path):
    options = ("--model.alphas", "[1]", "--model.base_models", "[gru]", "--model.patience", 2)
    frozen = ("--model.base_learning_rate", 0, "--trainer.max_steps", 12)
    cli(*fit_args("ensemble", tmp_path, *options, *frozen))
    stage = json.loads((tmp_path / "result.json").read_text())["stages"]["gru-1"]
    assert (stage["best_step"], stage["steps"]) == (2, 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--model.folds", 11), "--model.folds 10"), (("--data.camera", 0.5), "data.camera")],
)
def test_what_cannot_work_is_explained_before_any_work(cli, fit_args, tmp_path, options, message):
    assert message in cli(*fit_args("ensemble", tmp_path / "run", *options), fails=True).err
    assert not (tmp_path / "run").exists()
