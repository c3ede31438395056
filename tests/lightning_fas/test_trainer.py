"""The models in a Trainer that knows nothing of this package."""

import json
import math
import os
import random
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.callbacks import EarlyStopping, LambdaCallback, ModelCheckpoint
from pytorch_lightning.cli import LightningCLI
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.tuner import Tuner
from safetensors.torch import load_file

from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from lightning_fas import Detector
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.modules import (
    BackboneClassifier,
    LinearProbe,
    MultiBranch,
    StackedEnsemble,
    base,
)
from lightning_fas.networks.backbone import HubWeights
from lightning_fas.training.config import load_config
from lightning_fas.training.experiment import fit
from tests.conftest import TINY
from tests.lightning_fas.processes import LOOPBACK

BLOCKS = re.findall(
    r"```python\n(.*?)```",
    (Path(__file__).parents[2] / "docs/python-api.md").read_text(),
    re.DOTALL,
)
MOBILENET = "mobilenetv3_small_100.lamb_in1k"
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def arguments(name, **changes):
    return yaml.safe_load(Path(TINY[name]).read_text())["model"]["init_args"] | changes


def new_model(name="recommended", **changes):
    kinds = {"multi_branch": MultiBranch, "ensemble": StackedEnsemble, "linear_probe": LinearProbe}
    return kinds.get(name, BackboneClassifier)(**arguments(name, **changes))


@pytest.fixture
def data(corpus):
    return AntiSpoofingData(["C"], "M", corpus, batch_size=12, epoch_steps=2)


def new_trainer(*callbacks, **options):
    return Trainer(**{"accelerator": "cpu", **QUIET, **options}, callbacks=list(callbacks))


def scores_of(rows):
    return {row["test_label"]: row["score"] for row in rows}


def test_the_manuals_example_runs(cli, corpus):
    code = BLOCKS[0].replace('"/data"', f"{str(corpus)!r}, epoch_steps=2").replace("=60", "=2")
    code = code.replace("MultiBranch()", f"MultiBranch(**{arguments('multi_branch')})")
    exec(code, made := {"__name__": "__main__"})
    [figures], rows, model = made["figures"], made["rows"], made["model"]
    wrong = [np.mean([r["accepted"] != c for r in rows if r["is_bonafide"] == c]) for c in (0, 1)]
    assert len(rows) == 44 and figures["test/hter"] == pytest.approx(np.mean(wrong))
    assert figures["test/threshold"] == pytest.approx(model.threshold)
    assert 0 <= figures["test/target_eer"] <= 1
    decision = made["detector"](corpus / "msu_mfsd" / rows[0]["test_label"])
    assert decision.score == pytest.approx(rows[0]["score"], abs=1e-4)
    assert decision.threshold == model.threshold
    cli("test", "--ckpt_path", "own.ckpt", "--run_dir", "again")
    assert json.loads(Path("again/result.json").read_text())["hter"] == pytest.approx(
        np.mean(wrong)
    )


class Shaken(Callback):
    """Changes the weights by draws from NumPy and `random`."""

    def on_train_batch_end(self, trainer, module, *_):
        next(reversed(list(module.parameters()))).data += (np.random.rand() + random.random()) / 100


def test_a_plain_trainer_and_fit_give_the_same_scores(model, data, corpus):
    datasets = {"root": corpus, "sources": ["C"], "target": "M"}
    config = load_config(TINY[model], data=datasets, seed_everything=3, run_dir="run")
    result, steps = fit(config, callbacks=[Shaken()]), config.settings["trainer"]["max_steps"]
    seed_everything(3)
    own = new_model(model)
    if model == "linear_probe":
        data = AntiSpoofingData(**config.settings["data"])
    if model == "ensemble":
        trainer = own.fit_stages(data, lambda stage: new_trainer(Shaken(), max_steps=steps))
    else:
        (trainer := new_trainer(Shaken(), max_steps=steps)).fit(own, data)
    trainer.save_checkpoint("own.ckpt")
    expected = scores_of(read_scores(Path("run/scores-test.csv")).rows)
    for file in ("own.ckpt", "run/model.ckpt"):
        loaded = type(own).load_from_checkpoint(file)
        assert loaded.threshold == pytest.approx(result["threshold"], abs=1e-6)
        assert scores_of(new_trainer().predict(loaded, data)) == pytest.approx(expected, abs=1e-6)
    assert new_trainer().test(own, data)[0]["test/auc"] == pytest.approx(result["auc"])
    assert Detector.load("own.ckpt").model.threshold == own.threshold


def test_the_ensembles_plain_fit_names_the_call_that_trains_it(data):
    with pytest.raises(InputError, match=r"model\.fit_stages\(data"):
        new_trainer(max_steps=1).fit(new_model("ensemble"), data)
    assert not data.videos


def test_pretrained_weights_are_loaded_once_and_never_over_trained_ones(data):
    options = {"backbone": MOBILENET, "pretrained": True, "pooling": "mean", "tuning": "full"}
    model = new_model(**options, learning_rate=0.0)
    (trainer := new_trainer(max_steps=1)).fit(model, data)
    published = load_file(HubWeights.of(MOBILENET).find())["conv_stem.weight"]
    assert torch.equal(model.backbone.network.conv_stem.weight, published)
    model.backbone.network.conv_stem.weight.data += 1
    trainer.save_checkpoint("own.ckpt")
    for again in (model, BackboneClassifier.load_from_checkpoint("own.ckpt")):
        new_trainer(max_steps=1).fit(again, data)
        assert torch.equal(again.backbone.network.conv_stem.weight, published + 1)


@pytest.mark.parametrize(
    ("callbacks", "steps"),
    [
        (list, 6),
        (lambda: [EarlyStopping("dev/loss", patience=3)], 8),
        (lambda: [EarlyStopping("dev/auc", patience=1, mode="max")], 4),
    ],
)
def test_patience_and_early_stopping_end_training(data, callbacks, steps):
    trainer = new_trainer(*callbacks(), max_steps=20)
    trainer.fit(new_model(learning_rate=0.0, head_learning_rate=0.0, patience=2), data)
    assert trainer.global_step == steps


def test_a_plateau_lowers_the_rate_also_across_a_resume(data, monkeypatch):
    monkeypatch.setattr(base, "PLATEAU", 2)
    still = partial(new_model, schedule="plateau", learning_rate=1e-30, head_learning_rate=0.0)
    new_trainer(ModelCheckpoint("."), max_epochs=2, enable_checkpointing=True).fit(still(), data)
    trainer = new_trainer(max_epochs=3)
    trainer.fit(still(), data, ckpt_path="epoch=1-step=4.ckpt")
    assert trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(1e-31, abs=0)


def test_each_checkpoint_has_the_threshold_of_its_own_weights(data):
    best, midway = (
        ModelCheckpoint("best", monitor="dev/loss"),
        ModelCheckpoint("midway", every_n_train_steps=3),
    )
    model, logger = new_model(), CSVLogger(".")
    trainer = new_trainer(best, midway, max_steps=5, enable_checkpointing=True, logger=logger)
    trainer.fit(model, data)
    assert Detector.load(best.best_model_path).model.threshold == model.threshold
    assert trainer.validate(model, data)[0]["dev/loss"] == pytest.approx(
        float(best.best_model_score)
    )
    assert "dev/loss" in Path(logger.log_dir, "metrics.csv").read_text()
    assert "crop_size: 48" in Path(logger.log_dir, "hparams.yaml").read_text()
    with pytest.raises(InputError, match="no threshold"):
        Detector.load(midway.best_model_path)
    unvalidated = BackboneClassifier.load_from_checkpoint(midway.best_model_path)
    with pytest.raises(InputError, match=r"trainer\.validate"):
        new_trainer().test(unvalidated, AntiSpoofingData(target="M", root=data.hparams.root))
    new_trainer().validate(unvalidated, data)
    assert unvalidated.threshold == unvalidated.video_scores["dev"].parts[""].eer_threshold


def test_the_learning_rate_finder_sets_the_rate_that_is_then_used(data):
    model, trainer = new_model("multi_branch"), new_trainer(max_steps=2)
    finder = Tuner(trainer).lr_find(model, datamodule=data, num_training=15, max_lr=0.1)
    trainer.fit(model, data)
    assert model.hparams.learning_rate == finder.suggestion() != 3e-4
    assert trainer.optimizers[0].param_groups[0]["lr"] == finder.suggestion()
    assert trainer.global_step == 2 and math.isfinite(model.threshold)
    trainer.save_checkpoint("own.ckpt")
    assert Detector.load("own.ckpt").model.learning_rate == finder.suggestion()


def test_a_stock_lightning_cli_fits_and_tests(corpus, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script"])
    data = {"root": str(corpus), "sources": ["C"], "target": "M", "epoch_steps": 2}
    config = {"model": arguments("multi_branch"), "data": data, "trainer": {"max_epochs": 1}}
    Path("c.yaml").write_text(json.dumps(config))
    fitted = LightningCLI(MultiBranch, AntiSpoofingData, args=["fit", "-c", "c.yaml"])
    file = fitted.trainer.checkpoint_callback.best_model_path
    tested = LightningCLI(
        MultiBranch, AntiSpoofingData, args=["test", "-c", "c.yaml", "--ckpt_path", file]
    )
    assert 0 <= tested.trainer.callback_metrics["test/hter"] <= 1
    for loaded in (tested.model, MultiBranch.load_from_checkpoint(file), Detector.load(file).model):
        assert loaded.threshold == fitted.model.threshold


def test_a_plain_test_refuses_what_the_model_has_seen(runs, corpus):
    model = MultiBranch.load_from_checkpoint(runs["multi_branch"] / "model.ckpt")
    with pytest.raises(InputError, match="44 test videos are also training"):
        new_trainer().test(model, AntiSpoofingData(target="C", root=corpus))


def test_training_leaves_the_hosts_random_streams_alone(data):
    model, draws = new_model(), []
    noted = LambdaCallback(on_train_batch_end=lambda *_: draws.append(random.random()))
    seed_everything(5)
    new_trainer(noted, max_steps=4).fit(model, data)
    assert len(set(draws)) == 4
    assert (torch.initial_seed(), random.random()) == (5, random.Random(5).random())


def test_the_manuals_adversarial_model_trains_both_sides_for_as_many_batches(corpus):
    [code] = [block for block in BLOCKS if "class DomainAdversarial" in block]
    assert len(code.splitlines()) < 40
    Path("adversarial.py").write_text(code)
    recipe = {"model": {"class_path": "adversarial.DomainAdversarial", "init_args": {"size": 32}}}
    data = {"root": corpus, "sources": ["C", "I"], "target": "M", "epoch_steps": 2}
    critics = []
    noted = LambdaCallback(
        on_train_batch_end=lambda _, m, *__: critics.append(m.critic.bias.clone())
    )
    trainer = {"max_steps": 5, "callbacks": [noted]}
    result = fit(load_config(json.dumps(recipe), data=data, trainer=trainer, run_dir="run"))
    assert result["stages"]["training"]["steps"] == len(torch.stack(critics).unique(dim=0)) == 5
    assert Detector.load("run/model.ckpt", trust=["adversarial"]).model.critic.out_features == 2
    sys.modules.pop("adversarial")


RANKS = """
import json, sys, torch
from pytorch_lightning import Trainer
from adversarial import DomainAdversarial
from data_modules.datamodule import AntiSpoofingData
from lightning_fas.metrics import AUC
from lightning_fas.modules import BackboneClassifier, MultiBranch, StackedEnsemble

def new_trainer(stage=""):
    return Trainer(accelerator="cpu", devices=2, max_steps=3, enable_progress_bar=False)

found = {}
for name, model in {MODELS}.items():
    plain = dict(flip=0, rotation=0, jitter=0) if name == "frozen" else {}
    data = AntiSpoofingData(["C", "I"], "seven.csv", ROOT, batch_size=8, epoch_steps=2, **plain)
    trainer = model.fit_stages(data, new_trainer) if name == "ensemble" else new_trainer()
    if name != "ensemble":
        trainer.fit(model, data)
    trainer.save_checkpoint(f"{name}.ckpt")
    found[name] = trainer.predict(model, data), trainer.test(model, data), model.threshold
auc = AUC()
auc.update(torch.tensor([[3.0, 1], [0, 2]])[trainer.global_rank], torch.tensor([1, 0]))
json.dump([found, float(auc.compute())], open(f"rank{trainer.global_rank}.json", "w"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback")
def test_two_processes_give_one_row_for_each_video(corpus):
    files = sorted((corpus / "msu_mfsd").rglob("*.mp4"))
    rows = [f"{file},{file.parent.name}" for file in files[:4] + files[-3:]]
    Path("seven.csv").write_text("\n".join(["path,label", *rows]))
    Path("adversarial.py").write_text(next(b for b in BLOCKS if "class DomainAdversarial" in b))
    frozen = {"backbone": MOBILENET, "pretrained": True, "pooling": "mean", "tuning": "frozen"}
    stack = arguments("ensemble", alphas=[0, 1], base_models=["gru", "gru"])
    models = (
        f"'multi_branch': MultiBranch(**{arguments('multi_branch')}), 'own': DomainAdversarial(32),"
        f"'frozen': BackboneClassifier(**{arguments('recommended', **frozen, cached_copies=0)}),"
        f"'ensemble': StackedEnsemble(**{stack})"
    )
    Path("ranks.py").write_text(RANKS.replace("MODELS", models).replace("ROOT", repr(str(corpus))))
    done = subprocess.run(
        [sys.executable, "ranks.py"],
        capture_output=True,
        text=True,
        env=os.environ | LOOPBACK,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    first, second = (json.loads(Path(f"rank{rank}.json").read_text()) for rank in range(2))
    assert first == second and first[1] == 0.5
    for name, (rows, _, threshold) in first[0].items():
        detector = Detector.load(f"{name}.ckpt", trust=["adversarial"])
        assert len(rows) == 7 and detector.model.threshold == threshold
        alone = [detector(row["test_label"]).score for row in rows]
        assert [row["score"] for row in rows] == pytest.approx(alone, abs=1e-4)
    sys.modules.pop("adversarial")
