import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

from data_modules.catalog import Catalog
from data_modules.datamodule import AntiSpoofingData
from lightning_fas import Detector
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.modules import LinearProbe
from lightning_fas.modules.linear_probe import held_out
from lightning_fas.runs.model_file import load_model
from tests.lightning_fas.small_models import FACE

THREE = ("--data.sources", "[C,I,M]", "--data.target", "O")


def tiny_probe(**settings):
    small = {"layers": [0, 1], "frames": 1, "camera_copies": 1, "attack_copies": 1}
    return LinearProbe("test_vit", False, 32, **small | settings)


def random_batch(model, size=60):
    model.configure_sources(3)
    model.trains_on.copy_(~torch.eye(3, dtype=torch.bool))
    model._may_train_on = torch.ones(size, dtype=torch.bool)
    torch.manual_seed(0)
    label = (torch.arange(size) % 2).float()
    names = ("features", "camera_features", "attack_features")
    batch = {name: torch.randn(size, 2, model.backbone.channels) for name in names}
    return batch | {"label": label, "domain": torch.arange(size) % 3, "video": torch.arange(size)}


def loss_of(model, batch):
    return sum(model.losses(model(batch), batch).values())


def test_the_loss_is_least_at_each_blocks_weighted_ridge_regression():
    model = tiny_probe(camera_share=0.5, attack_share=0.25, head_decay=0.7).eval()
    batch = random_batch(model)
    rows = []
    for k, live in enumerate(batch["label"].tolist()):
        shares = (0.7, 0.3, 0.25) if live else (0.375, 0.375, 0)
        kinds = zip(batch, shares, (4 if live else -4,) * 2 + (-4,), strict=False)
        rows += [(crop, share, y) for name, share, y in kinds for crop in batch[name][k]]
    x, weight, y = torch.stack([r[0] for r in rows]), *torch.tensor([r[1:] for r in rows]).T
    weight = weight / weight.sum()
    for number, block in enumerate(x.chunk(2, dim=1)):
        centred = block - weight @ block
        covariance = centred.T @ (weight[:, None] * centred) + 0.7 * torch.eye(block.shape[1])
        slope = torch.linalg.solve(covariance, centred.T @ (weight * y))
        model.heads.weight.data[0, number] = slope
        model.heads.bias.data[0, number] = weight @ (y - block @ slope)
    loss_of(model, batch).backward()
    assert model.heads.weight.abs().max() > 0.05
    assert max(each.grad.abs().max() for each in model.heads.parameters()) < 1e-4


def test_a_sources_pictures_never_reach_the_heads_that_leave_it_out():
    model = tiny_probe().eval()
    batch = random_batch(model)
    gradients = []
    for labels in (batch["label"], (batch["label"] - (batch["domain"] == 1).float()).abs()):
        loss = loss_of(model, batch | {"label": labels})
        gradients += torch.autograd.grad(loss, model.held_out_heads.weight)
    assert [torch.equal(*pair) for pair in zip(*gradients, strict=True)] == [False, True, False]


def test_dimming_the_picture_leaves_the_score():
    model = tiny_probe()
    torch.nn.init.normal_(model.heads.weight)
    crops = torch.from_numpy(FACE[::8, ::8] // 4)[None]
    batches = ({"crop": crops * gain, "context": crops[None] * gain} for gain in (1, 4))
    dim, bright = (model.eval().score(model.inputs.views(batch)).item() for batch in batches)
    assert dim == pytest.approx(bright, abs=1e-4) and abs(dim) > 0.01


def test_the_threshold_is_as_many_deviations_from_both_classes():
    source = Scores(np.array([4.0, 6.0, -7.0, -1.0]), np.array([True, True, False, False]))
    equal = (5 * 3 - 4 * 1) / (3 + 1)
    assert held_out.new_camera_threshold([source] * 5) == pytest.approx(equal / 2)
    assert held_out.new_camera_threshold([]) == 0


def test_several_sources_give_an_estimate_from_heads_that_never_saw_them(
    cli, fit_args, corpus, tmp_path
):
    printed = cli(*fit_args("linear_probe", tmp_path / "run", *THREE)).out
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    dev = read_scores(tmp_path / "run" / "scores-dev.csv")
    masks = [dev.column("dataset") == name for name in result["sources"]]
    each = [Scores(dev.scores.values[mask], dev.scores.is_live[mask]) for mask in masks]
    assert result["threshold"] == pytest.approx(held_out.new_camera_threshold(each))
    hters = [
        own.hter(held_out.new_camera_threshold([other for other in each if other is not own]))
        for own in each
    ]
    assert result["new_camera"]["hter"] == pytest.approx(np.mean(hters))
    assert f"On a new camera, expect an HTER of about {np.mean(hters):.1%}" in printed

    checkpoint, row = tmp_path / "run" / "model.ckpt", dev.rows[0]
    deployed = Detector.load(checkpoint)(corpus / row["dataset"] / row["test_label"])
    assert deployed.score != pytest.approx(row["score"], abs=1e-3)
    cli("validate", "--ckpt_path", checkpoint, "--run_dir", tmp_path / "again")
    again = read_scores(tmp_path / "again" / "scores-dev.csv").scores.values
    assert again == pytest.approx(dev.scores.values, abs=1e-5)

    rows = [f"{r.files[0]},{r.label}" for r in Catalog(corpus).open("C").records]
    (renamed := tmp_path / "renamed.csv").write_text("\n".join(["path,label", *rows]))
    call = cli("validate", "--ckpt_path", checkpoint, "--data.sources", f"[{renamed}]", fails=True)
    assert "Give that source its old name" in call.err


def test_held_out_heads_start_afresh_in_a_second_fit(corpus):
    model, data = tiny_probe(learning_rate=0), AntiSpoofingData(["C", "M"], root=corpus)
    trainer = partial(Trainer, max_steps=1, accelerator="cpu", barebones=True)
    trainer().validate(model, data, verbose=False)
    trainer().fit(model, data)
    for heads in (model.heads, model.held_out_heads):
        torch.nn.init.ones_(heads.weight)
    trainer().fit(model, data)
    assert model.heads.weight.all() and not model.held_out_heads.weight.any()


def test_one_source_keeps_its_dev_videos_out_of_training(corpus):
    data = AntiSpoofingData(["C"], root=corpus, epoch_steps=2)
    model = tiny_probe()
    Trainer(max_steps=2, accelerator="cpu", barebones=True).fit(model, data)
    trained = {v for v, used in zip(data.usable("train"), model._may_train_on, strict=True) if used}
    assert trained == set(data.videos["train"])
    assert (model.threshold, model.training_record.new_camera) == (0, {})


def test_sources_that_show_the_same_people_are_left_out_together(cli, fit_args, corpus, tmp_path):
    group = ("--model.same_people", "[[casia_fasd, msu_mfsd]]")
    cli(*fit_args("linear_probe", tmp_path / "named", *THREE, *group))
    expected = [[False, True, False], [True, False, True], [False, True, False]]
    assert load_model(tmp_path / "named" / "model.ckpt").trains_on.tolist() == expected

    twin = shutil.copytree(corpus / "casia_fasd", tmp_path / "twin")
    cli(*fit_args("linear_probe", tmp_path / "copied", "--data.sources", f"[C,I,{twin}]"))
    assert load_model(tmp_path / "copied" / "model.ckpt").trains_on.tolist() == expected

    error = cli(*fit_args("linear_probe", tmp_path / "target", *group), fails=True).err
    assert "If it is the target, leave its whole group out" in error
