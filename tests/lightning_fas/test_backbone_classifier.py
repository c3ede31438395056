import json

import pytest
import timm
import torch

from data_modules.loading import features
from data_modules.transforms.views import normalise
from lightning_fas import Detector
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.modules import AntiSpoofingModule, BackboneClassifier
from lightning_fas.modules.backbone_classifier.network import lora_adapters
from lightning_fas.modules.building import build
from lightning_fas.modules.callbacks import TimmSyncBatchNorm
from lightning_fas.networks.backbone import Backbone
from lightning_fas.training.config import load_config

MOBILENET = "mobilenetv3_small_100.lamb_in1k"


def batch_for(model):
    crops = torch.randint(256, (4, 2, 32, 32, 3), dtype=torch.uint8)
    batch = {"crop": crops[:, 0], "context": crops[:, 1:], "label": torch.tensor([0.0, 1, 0, 1])}
    return model.inputs.views(batch)


def test_a_transformers_features_are_its_chosen_blocks_token_and_patch_mean():
    backbone = Backbone("test_vit", 2, False, 32, "both").eval()
    network, picture = backbone.network, torch.rand(2, 3, 32, 32)
    mean, std = (torch.tensor(network.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    tokens = network.forward_features((picture - mean) / std)
    assert len(network.blocks) == 3
    torch.testing.assert_close(
        backbone(normalise(picture)), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    )


@pytest.mark.parametrize(
    ("backbone", "tuning", "trained"),
    [
        ("test_vit", "frozen", {"head"}),
        ("test_vit", "lora", {"head", "adapters"}),
        ("test_vit", "full", {"head", "backbone"}),
        (MOBILENET, "frozen", {"head"}),
        (MOBILENET, "full", {"head", "backbone"}),
    ],
)
def test_tuning_changes_what_it_names_and_leaves_no_weight_unused(backbone, tuning, trained):
    options = {"layers": [1, 2], "pooling": "mean", "tuning": tuning, "learning_rate": 0.01}
    model = BackboneClassifier(backbone, False, 32, [0.1, 1], **options).train()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    batch = batch_for(model)
    model.losses(model(batch), batch)["classification"].backward()
    model.optimizer().step()
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)
    changed = {n.split(".")[0] for n, v in model.state_dict().items() if not v.equal(before[n])}
    assert changed - {"centre"} == trained


def test_lora_starts_as_the_identity_and_leaves_the_keys_alone():
    backbone = Backbone("test_vit", 0, False, 32, "token")
    qkv, tokens = backbone.network.blocks[0].attn.qkv, torch.randn(1, 5, 64)
    plain = qkv(tokens)
    (adapter,) = lora_adapters(backbone, rank=2)
    torch.testing.assert_close(qkv(tokens), plain)
    for path in adapter.paths:
        torch.nn.init.ones_(path[1].weight)
    assert [bool(part.any()) for part in (qkv(tokens) - plain).chunk(3, -1)] == [True, False, True]


@pytest.mark.parametrize(
    ("name", "width"),
    [
        ("recommended", 3 * 1536),
        ("recommended_small", 3 * 768),
        ("recommended_dinov2", 768),
        ("resnet18", 512),
    ],
)
def test_each_shipped_recipe_names_published_weights_and_builds(name, width):
    model = build(AntiSpoofingModule, load_config(name).settings["model"])
    assert timm.is_model_pretrained(model.backbone.name)
    assert model.backbone.channels == width


def test_cached_features_give_the_scores_of_the_model_file(
    cli, fit_args, corpus, tmp_path, monkeypatch
):
    options = [
        "--model.backbone",
        MOBILENET,
        "--model.pretrained",
        "true",
        "--model.pooling",
        "mean",
    ]
    options += ["--model.tuning", "frozen", "--model.cached_copies", 1, "--data.camera", 0.5]
    options += ["--model.head_learning_rate", 0.01, "--model.frames", 1]
    options += ["--model.head_loss", "squared", "--model.head_decay", 0.04]
    cli(*fit_args("recommended", tmp_path / "run", *options))
    monkeypatch.setattr(features, "_encode", None)
    cli(*fit_args("recommended", tmp_path / "other", *options, "--seed_everything", 1))
    detector = Detector.load(tmp_path / "run" / "model.ckpt")
    for row in read_scores(tmp_path / "run" / "scores-test.csv").rows[::9]:
        direct = detector(corpus / "msu_mfsd" / row["test_label"])
        assert row["score"] == pytest.approx(direct.score, abs=1e-4)
    assert json.loads((tmp_path / "run" / "result.json").read_text())["auc"] > 0.6


def test_synchronising_batch_norm_keeps_timms_activations():
    backbone, image = Backbone(MOBILENET, pretrained=False).eval(), torch.randn(2, 3, 32, 32)
    before, plugin = backbone(image), TimmSyncBatchNorm()
    converted = plugin.revert(plugin.apply(backbone)).eval()
    assert any(isinstance(layer, torch.nn.SyncBatchNorm) for layer in converted.modules())
    torch.testing.assert_close(converted(image), before, atol=0, rtol=1e-5)
