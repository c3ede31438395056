"""The observer sees what a test would see, and changes nothing."""

import json
import math
import random
import signal
from statistics import mean, stdev

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import LambdaCallback, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from torch import nn

from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.transforms.views import Views
from lightning_fas.evaluation.conventions import CAUTION, conventional_figures
from lightning_fas.modules import AntiSpoofingModule, Prediction
from lightning_fas.runs.folder import RunFolder
from lightning_fas.training.observer import TargetObserver
from tests.lightning_fas.processes import stop_at
from tests.lightning_fas.small_models import small_cnn
from tests.lightning_fas.test_distributed import on_two_ranks

BY_STEPS = {"val_check_interval": 3, "check_val_every_n_epoch": None}


class Restless(AntiSpoofingModule):
    """Has batch norms, one of them frozen, and draws random numbers even while it scores."""

    def __init__(self):
        super().__init__(Inputs(FaceCrops(48, frames=2), Views()), 0.01, "plateau", patience=5)
        self.network = nn.Sequential(small_cnn(), nn.Dropout(0.2))
        self.network[0][1].eval()

    def forward(self, batch):
        noise = torch.rand(()) + np.random.rand() + random.random()
        logits = self.network(batch["image"]) + noise * self.training
        return Prediction(logits[:, 0], logits)


def train(corpus, *callbacks, target="M", ckpt_path=None, **options):
    seed_everything(0, verbose=False)
    model = Restless()
    data = AntiSpoofingData(["C"], target, corpus, batch_size=12, epoch_steps=4)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    saves = any(isinstance(each, ModelCheckpoint) for each in callbacks)
    options = quiet | {"max_steps": 8, "enable_checkpointing": saves} | options
    trainer = Trainer(accelerator="cpu", callbacks=list(callbacks), **options)
    trainer.fit(model, data, ckpt_path=ckpt_path)
    return trainer, model, data


@pytest.mark.parametrize(("options", "steps"), [({}, [4, 8]), (BY_STEPS, [3, 6, 8])])
def test_it_changes_no_weight_checkpoint_or_threshold(corpus, tmp_path, options, steps):
    def outcome(name, *observers):
        states = []

        def note(trainer, model, *_):
            draws = (torch.get_rng_state(), np.random.get_state()[1:3], random.getstate())
            modes = [layer.training for layer in model.modules()]
            weights = {key: value.tolist() for key, value in model.state_dict().items()}
            states.append((draws[0].tolist(), str(draws[1]), draws[2], modes, weights))

        best = ModelCheckpoint(tmp_path / name, monitor="dev/loss")
        spy = LambdaCallback(on_train_batch_start=note, on_train_end=note)
        trainer, model, _ = train(corpus, *observers, spy, best, **options)
        chosen = [path.name for path in (tmp_path / name).iterdir()]
        facts = (model.threshold, model.training_record.stages, set(trainer.callback_metrics))
        return states, chosen, facts, list(model.video_scores)

    observer = TargetObserver()
    assert outcome("watched", observer) == outcome("plain")
    assert [each["step"] for each in observer.history] == steps


def test_it_sees_and_logs_what_a_test_of_those_weights_gives(corpus, tmp_path):
    observer = TargetObserver()
    trainer, model, data = train(corpus, observer, logger=CSVLogger(tmp_path), log_every_n_steps=4)
    [tested] = trainer.test(model, data, verbose=False)
    trainer.validate(model, data, verbose=False)
    seen = {each["step"]: each for each in observer.history}
    kept = seen[model.training_record.stages["training"]["best_step"]]
    assert list(seen) == [4, 8] and seen[4]["auc"] != seen[8]["auc"]
    assert (kept["eer"], kept["auc"]) == pytest.approx(
        (tested["test/target_eer"], tested["test/auc"])
    )
    logged = next(tmp_path.rglob("metrics.csv")).read_text()
    assert "observed/eer" in logged and str(kept["auc"]) in logged


def test_its_history_is_resumed_and_a_new_training_starts_another(corpus, tmp_path):
    whole, resumed = TargetObserver(), TargetObserver()
    train(corpus, whole, ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1), max_epochs=2)
    train(corpus, resumed, ckpt_path=tmp_path / "epoch=0.ckpt", max_epochs=2, max_steps=-1)
    assert resumed.history == whole.history and len(whole.history) == 2
    train(corpus, resumed, max_steps=2)
    assert [each["step"] for each in resumed.history] == [2]


def test_it_needs_a_target(corpus, cli, fit_args, tmp_path):
    with pytest.raises(InputError, match="Name the target"):
        train(corpus, TargetObserver(), target=None)
    args = fit_args("multi_branch", tmp_path, "--observe_target", "--data.target", "null")
    assert "needs a --data.target" in cli(*args, fails=True).err


def test_the_conventions():
    eers = [math.nan, 0.1, 0.1, 0.1, *(k / 20 for k in range(3, 12))]
    history = [
        {"step": step, "eer": eer, "auc": 0.9 if step in (2, 3) else 0.8, "tpr_at_fpr_5": 0.5}
        for step, eer in enumerate(eers)
    ]
    figures = conventional_figures(history)
    last = figures["last_ten"]
    assert figures["best_epoch"] == history[2] and last["validations"] == 10
    assert (last["eer"], last["eer_std"]) == pytest.approx((mean(eers[3:]), stdev(eers[3:])))
    assert conventional_figures(history[1:4])["last_ten"]["validations"] == 3


def assert_same_model(first, second):
    a, b = (torch.load(folder / "model.ckpt") for folder in (first, second))
    torch.testing.assert_close(a["state_dict"], b["state_dict"], rtol=0, atol=0)
    assert (a["threshold"], a["training"]) == (b["threshold"], b["training"])


def assert_kept_step_matches(result):
    *_, stage = result["stages"].values()
    [kept] = [e for e in result["observed"]["history"] if e["step"] == stage["best_step"]]
    assert (kept["eer"], kept["auc"]) == pytest.approx((result["target_eer"], result["auc"]))


@pytest.mark.parametrize("name", ["ensemble", "linear_probe"])
def test_the_option_adds_figures_to_the_same_run(cli, fit_args, runs, tmp_path, name):
    out = cli(*fit_args(name, tmp_path, "--observe_target")).out
    assert "Best epoch on the target (step " in out and CAUTION in out
    assert_same_model(tmp_path, runs[name])
    result, plain = (RunFolder(folder).read("result.json") for folder in (tmp_path, runs[name]))
    assert_kept_step_matches(result)
    assert result.keys() - plain.keys() == {"observed"} and result["hter"] == plain["hter"]
    assert "Best epoch on the target" in (tmp_path / "report.html").read_text()
    assert "observe_target" in cli(*fit_args(name, tmp_path), fails=True).err
    cli("test", "--ckpt_path", tmp_path / "model.ckpt", "--run_dir", tmp_path)
    assert RunFolder(tmp_path).read("result.json")["observed"] == result["observed"]


def test_a_stopped_grid_continues_and_observes_each_target(cli, corpus, tiny, runs, tmp_path):
    cells = json.dumps([{"sources": ["C"], "target": name} for name in "MI"])
    args = ["protocol", "--recipes", tiny["multi_branch"], "--cells", cells, "--observe_target"]
    args += ["--data.root", corpus, "--run_dir", tmp_path]
    stop_at("best.pt", signal.SIGTERM, args)
    done = cli(*args)
    assert "continuing from step 2" in done.err and "Mean of the last ten" in done.out
    assert "best_epoch_eer" in (tmp_path / "table.csv").read_text()
    first, second = tmp_path.glob("*/C_to_?/seed-0")
    torch.testing.assert_close(
        *(torch.load(f / "model.ckpt")["state_dict"] for f in (first, second))
    )
    for result in (RunFolder(folder).read("result.json") for folder in (first, second)):
        assert [each["step"] for each in result["observed"]["history"]] == [2, 4]
        assert_kept_step_matches(result)


def test_two_ranks_observe_the_whole_target(fit_args, runs, tmp_path):
    for name, more in {"plain": [], "watched": ["--observe_target"]}.items():
        on_two_ranks("torchrun", fit_args("multi_branch", tmp_path / name, *more))
    assert_same_model(tmp_path / "plain", tmp_path / "watched")
    assert_kept_step_matches(RunFolder(tmp_path / "watched").read("result.json"))
