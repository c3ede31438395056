"""The nine baselines: each works in every command, and its own term does what it is for."""

import copy
import json
import sys
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image
from pytorch_lightning import Callback, Trainer
from safetensors.torch import save_file
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cosine_similarity, normalize

from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from lightning_fas import Detector
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.losses.metric import separability
from lightning_fas.modules import GACFAS, SAFAS, SSAN, SSDG, AntiSpoofingModule, FlipIT
from lightning_fas.modules.building import build
from lightning_fas.modules.image_text import ATTACK_PROMPTS, LIVE_PROMPTS
from lightning_fas.modules.probes import probes_of
from lightning_fas.networks import clip, heads
from lightning_fas.reporting.explain.methods import grad_cam, guided_backprop
from lightning_fas.runs.model_file import load_model
from lightning_fas.training.config import load_config
from tests.lightning_fas.processes import Command, launched
from tests.lightning_fas.small_models import FACE, batch_of

RESNET = {"backbone": "test_resnet", "pretrained": False}
VIT = {"backbone": "test_vit", "pretrained": False, "frozen_blocks": 4}
TEXT = VIT | {"text_width": 16, "text_layers": 1, "tune_text": True}
TINY = {
    "ssdg": RESNET,
    "ssan": RESNET,
    "sa_fas": RESNET,
    "gac_fas": RESNET | {"plain_steps": 0.3},
    "cdcn": {"width": 0.03},
    "flip_v": VIT,
    "flip_it": TEXT,
    "flip_mcl": TEXT | {"hidden": 16},
    "gd_fas": TEXT | {"hidden": 16},
}
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
QUIET |= {"accelerator": "cpu", "enable_model_summary": False, "num_sanity_val_steps": 0}


@pytest.mark.parametrize("name", TINY)
def test_a_recipe_and_its_twin_share_their_method_and_name_published_weights(name):
    full, small = (load_config(each).settings["model"] for each in (name, f"{name}_small"))
    assert full["class_path"] == small["class_path"]
    assert name == "cdcn" or timm.is_model_pretrained(full["init_args"]["backbone"])
    for recipe, spec in ((name, full), (f"{name}_small", small)):
        transforms = load_config(recipe).settings["data"]["augmentation"]["init_args"]["transforms"]
        sizes = [t["init_args"]["size"] for t in transforms if "size" in t["init_args"]]
        assert all(size == [spec["init_args"]["crop_size"]] * 2 for size in sizes)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback")
@pytest.mark.parametrize("name", TINY)
def test_two_ranks_train_a_model_that_predicts_explains_and_exports(name, cli, corpus, tmp_path):
    settings = {
        "model": {"init_args": TINY[name] | {"frames": 1, "margin": 0.3}},
        "data": {"sources": ["C", "I"], "target": "M", "batch_size": 8, "epoch_steps": 2},
        "trainer": {"accelerator": "cpu", "devices": 2, "precision": "32-true", "max_steps": 3},
    }
    args = ["fit", "-c", f"{name}_small", "-c", json.dumps(settings), "--data.root", corpus]
    ranks = [Command([*args, "--run_dir", tmp_path], **own) for own in launched("torchrun", 1)]
    for rank in ranks:
        rank.wait()
    checkpoint, exported = tmp_path / "model.ckpt", tmp_path / "model.onnx"
    model = load_model(checkpoint)
    assert not any("training_parts" in key for key in torch.load(checkpoint)["state_dict"])
    row = read_scores(tmp_path / "scores-test.csv").rows[0]
    video = corpus / "msu_mfsd" / row["test_label"]
    assert Detector(model)(video).score == pytest.approx(row["score"], abs=1e-4)
    (probe,) = probes_of(model, batch_of(model, [FACE[:96, :96].copy()]))
    assert all(method(probe).shape == (96, 96) for method in (grad_cam, guided_backprop))
    Image.fromarray(FACE).save(photo := tmp_path / "face.png")
    cli("export", "--ckpt_path", checkpoint, "--out", exported)
    scores = [
        cli("predict", "--ckpt_path", f, photo).rows[0]["score"] for f in (checkpoint, exported)
    ]
    assert float(scores[0]) == pytest.approx(float(scores[1]), abs=0.02)


def test_nothing_outside_a_methods_folder_names_it():
    root = Path(__file__).parents[2]
    folders = ("ssdg", "ssan", "sa_fas", "gac_fas", "cdcn", "flip", "gd_fas")
    for file in (root / "lightning_fas").rglob("*.py"):
        imported = [line for line in file.read_text().splitlines() if "import " in line]
        named = {f for f in folders if any(f"modules.{f}" in line for line in imported)}
        assert named <= {file.parent.name} or file == root / "lightning_fas/modules/__init__.py"


class Fixed(Callback):
    """Trains on one toy batch, whatever the videos hold."""

    def __init__(self, batch):
        self.batch = batch

    def on_train_batch_start(self, trainer, module, batch, _):
        batch.update(self.batch)


@pytest.fixture
def train(corpus):
    def fit(model, batch, steps):
        options = {"batch_size": 2, "epoch_steps": steps, "flip": 0, "rotation": 0, "jitter": 0}
        data = AntiSpoofingData(["C", "I"], root=corpus, **options)
        trainer = Trainer(max_steps=steps, limit_val_batches=0, callbacks=[Fixed(batch)], **QUIET)
        trainer.fit(model, datamodule=data)
        return model.eval()

    return fit


def toy(kind, width=16, **settings):
    """A method on a linear backbone, and 64 vectors: one axis has the class and one the source."""
    torch.manual_seed(0)
    model = kind(**RESNET, crop_size=48, frames=1, **settings)
    model.backbone = nn.Linear(width, model.backbone.channels)
    model.backbone.channels = model.backbone.out_features
    labels, domains = torch.arange(64.0) % 2, torch.arange(64) // 2 % 2
    vectors = torch.randn(64, width) / 4
    vectors[:, :2] += torch.stack([labels, domains], dim=1) - 0.5
    return model, {"image": vectors, "label": labels, "domain": domains}


def toy_ssan():
    """Its maps are given, and differ only in the channels that hold the class and the source."""
    torch.manual_seed(0)
    model = SSAN("test_resnet", False, 48, frames=1, contrast_weight=0, learning_rate=0.002)
    model.backbone.feature_maps = lambda maps: maps
    labels, domains = torch.arange(8.0) % 2, torch.arange(8) // 2 % 2
    sides = zip(model.backbone.widths, (12, 6, 3), strict=True)
    maps = [torch.randn(1, width, side, side).repeat(8, 1, 1, 1) for width, side in sides]
    maps[-1][:, :16] += domains[:, None, None, None]
    maps[-1][:, 16:32] += labels[:, None, None, None]
    return model, {"image": maps, "label": labels, "domain": domains}


def toy_ssdg():
    return toy(SSDG, triplet_weight=0, adversarial_weight=2, learning_rate=0.02, lower_rate_at=[1])


@pytest.mark.parametrize("make", [toy_ssdg, toy_ssan])
def test_reversal_lowers_the_accuracy_of_telling_the_sources_apart(train, monkeypatch, make):
    def accuracy():
        (model, batch), guesses = make(), []
        hook = lambda layer, _, out: guesses.append(out.argmax(1))  # noqa: E731
        model.on_train_start = lambda: model.discriminator.register_forward_hook(hook)
        train(model, batch, 60)
        return (torch.stack(guesses[30:]) == batch["domain"])[:, batch["label"] == 1].float().mean()

    with_reversal = accuracy()
    monkeypatch.setattr(heads, "reverse_gradient", lambda values, _: values)
    assert with_reversal < 0.7 and accuracy() > 0.9


def test_sa_fas_aligns_its_heads_once_its_time_has_come(train):
    cosines = []
    for after in (1.0, 0.2):
        model, batch = toy(SAFAS, align_after=after, align_rate=0.05)
        first, second = train(model, batch, 50).heads.weight.detach()
        cosines.append(cosine_similarity(first, second, dim=0))
    assert cosines[0] < 0.7 and cosines[1] > 0.99


@pytest.mark.parametrize("ascends", [True, False])
def test_gac_fas_takes_the_step_of_its_formula(train, ascends):
    options = {"head_alone": 0, "plain_steps": 1 - ascends, "pull": 0.05, "weight_decay": 0}
    model, batch = toy(GACFAS, **options, learning_rate=0.1)
    images, labels, domains = batch.values()
    theta = [weight.detach().clone().requires_grad_() for weight in model.parameters()]

    def risk(weights, source):
        matrix, bias, head = weights
        logits = 12 * cosine_similarity(images @ matrix.T + bias, head)
        own = domains == source
        return binary_cross_entropy_with_logits(logits[own], labels[own]) / 2

    def gradient(loss, weights):
        return torch.autograd.grad(loss, weights, materialize_grads=True)

    own = [gradient(risk(theta, source), theta) for source in (0, 1)]
    total = [a + b for a, b in zip(*own, strict=True)]
    contrast = gradient(separability(images @ theta[0].T + theta[1], labels, domains, 0.1), theta)
    step = [g + 0.2 * c for g, c in zip(total, contrast, strict=True)]
    sizes = [theta[0].abs(), 1, theta[2].abs()]
    for g in own if ascends else ():
        norm = sum(((t * each) ** 2).sum() for t, each in zip(sizes, g, strict=True)).sqrt()
        rows = zip(theta, sizes, g, total, strict=True)
        there = [(w + 0.1 * t**2 * e / norm - 0.05 * s).detach() for w, t, e, s in rows]
        there = [weight.requires_grad_() for weight in there]
        further = gradient(risk(there, 0) + risk(there, 1), there)
        step = [s + f / 2 for s, f in zip(step, further, strict=True)]
    expected = [w - rate * s for w, rate, s in zip(theta, (0.1, 0.1, 1), step, strict=True)]
    torch.testing.assert_close(list(train(model, batch, 1).parameters()), expected)


def test_gac_fas_first_trains_its_head_alone(train):
    model, batch = toy(GACFAS, head_alone=1)
    before = copy.deepcopy(model)
    train(model, batch, 2)
    assert model.backbone.weight.equal(before.backbone.weight)
    assert not model.head.weight.equal(before.head.weight)


@pytest.mark.parametrize("kind", [SAFAS, GACFAS])
def test_the_rate_falls_at_its_shares_of_the_training(train, kind):
    model, batch = toy(kind, learning_rate=0.01, lower_rate_at=[0.25, 0.5, 1.0])
    model.on_train_batch_start = lambda *_: rates.append(model.optimizers().param_groups[0]["lr"])
    rates = []
    train(model, batch, 4)
    assert rates == pytest.approx([0.01, 0.005, 0.0025, 0.0025])
    with pytest.raises(InputError, match="shares of the training"):
        kind(**RESNET, lower_rate_at=[1500])


def test_the_image_text_logit_is_clips_own(tmp_path, monkeypatch):
    """Against a whole small CLIP, built and saved by OpenCLIP."""
    from open_clip import CLIP, tokenize

    vision = {"layers": 1, "width": 64, "image_size": 16}
    whole = CLIP(64, vision, {"width": 64, "heads": 1, "layers": 2}).eval()
    save_file(whole.state_dict(), tmp_path / "clip")
    monkeypatch.setattr(clip, "fetch", lambda _: [tmp_path / "clip"])
    model = FlipIT("test_vit.r160_in1k", crop_size=48, text_width=64, text_layers=2)
    model.training_parts.update(model.configure_training_parts())
    batch = {"image": torch.randn(3, 3, 48, 48)}
    with torch.no_grad():
        texts = [
            whole.encode_text(tokenize(list(p))).mean(0) for p in (ATTACK_PROMPTS, LIVE_PROMPTS)
        ]
        images = model.backbone(batch["image"]) @ whole.visual.proj
        logits = whole.logit_scale.exp() * normalize(images) @ normalize(torch.stack(texts)).T
        torch.testing.assert_close(model.train()(batch).logits, logits[:, 1] - logits[:, 0])
        model.training_parts.clear()
        torch.testing.assert_close(model.eval()(batch).logits, logits[:, 1] - logits[:, 0])
    with pytest.raises(InputError, match="text_width"):
        FlipIT("test_vit.r160_in1k", text_width=32, text_layers=2).configure_training_parts()


def test_a_plain_trainer_tunes_the_text_tower_resumes_it_and_loads_without_it(corpus, tmp_path):
    def fit(steps, resume=None):
        torch.manual_seed(0)
        spec = load_config("flip_it_small", model={"init_args": TEXT | {"frames": 1}})
        model, trainer = (
            build(AntiSpoofingModule, spec.settings["model"]),
            Trainer(max_steps=steps, **QUIET),
        )
        data = AntiSpoofingData(["C"], root=corpus, batch_size=4, epoch_steps=1)
        trainer.fit(model, datamodule=data, ckpt_path=resume)
        trainer.save_checkpoint(tmp_path / f"{steps}.ckpt")
        return model

    first, resumed = fit(1), fit(2, tmp_path / "1.ckpt")
    towers = [each.training_parts["text"].network for each in (first, resumed)]
    assert 0 < (towers[0].text_projection - towers[1].text_projection).abs().max() < 1e-3
    torch.testing.assert_close(first.classes, first.training_parts["text"]().view(2, 6, -1).mean(1))
    loaded = FlipIT.load_from_checkpoint(tmp_path / "2.ckpt")
    assert not loaded.training_parts and loaded.classes.equal(resumed.classes)
