"""Each method finds the evidence that a model uses."""

import numpy as np
import pytest
import timm
import torch
from torch import nn

from lightning_fas.modules.probes import Probe, probes_of
from lightning_fas.networks.backbone import Backbone
from lightning_fas.reporting.explain import explanation as tiles
from lightning_fas.reporting.explain import methods
from lightning_fas.reporting.explain.methods import guidable, last_feature_map
from tests.lightning_fas.small_models import (
    SIZE,
    Own,
    batch_of,
    ensemble,
    multi_branch,
    scene,
    small_cnn,
)

METHODS = (methods.grad_cam, methods.occlusion, methods.guided_backprop, methods.lime)
STEPS = 60


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(1)


def train_on_patch(model, rng, size, patch_is_live):
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    patched = torch.arange(12) % 2 == 0
    for _ in range(STEPS):
        corners = [rng.integers(0, size * 3 // 4, 2) if each else None for each in patched]
        logits = model(batch_of(model, [scene(rng, c, size) for c in corners])).logits.flatten()
        loss = nn.BCEWithLogitsLoss()(logits, (patched == patch_is_live).float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    assert loss < 0.3
    return model.eval().to_channels_last()


@pytest.mark.parametrize(
    ("build", "size", "patch_is_live"),
    [
        pytest.param(lambda: Own(small_cnn()), SIZE, False, id="own"),
        pytest.param(lambda: multi_branch(views=["low"]), SIZE, True, id="multi_branch"),
        pytest.param(
            lambda: ensemble(alphas=[1.0], base_models=["gru"], size=96), 96, False, id="ensemble"
        ),
    ],
)
def test_each_method_points_at_the_patch_that_a_model_learnt(build, size, patch_is_live):
    rng = np.random.default_rng(0)
    model = train_on_patch(build(), rng, size, patch_is_live)
    side = size // 4
    for y, x in ((size // 12, size * 2 // 3), (size * 2 // 3, size // 6)):
        [probe] = probes_of(model, batch_of(model, [scene(rng, (y, x), size)]))
        probe = probe if patch_is_live else methods.for_attack(probe)
        patch = np.zeros((size, size), bool)
        patch[y : y + side, x : x + side] = True
        for method in METHODS:
            evidence = method(probe)
            centre = np.argwhere(evidence >= evidence.max() / 2).mean(axis=0)
            assert patch[tuple(centre.astype(int))], method.__name__
            assert evidence[patch].mean() > evidence.mean() + evidence.std(), method.__name__
        masked = tiles.masked_tile(probe.picture, evidence, "live").picture
        assert masked[y + side // 2, x + side // 2] == pytest.approx([0, 1, 0], abs=1e-5)
        assert np.isclose(masked, 0.85).mean() > 0.7


@pytest.mark.parametrize("rectifier", [nn.ReLU(True), nn.Hardswish(True), nn.SiLU()], ids=str)
def test_guiding_drops_negative_gradients_at_any_rectifier(rectifier):
    weights = nn.Linear(2, 1, bias=False).requires_grad_(False)
    weights.weight[:] = torch.tensor([2.0, -3.0])
    network = nn.Sequential(nn.AvgPool2d(1), rectifier, weights, nn.Flatten(0))
    probe = Probe("", torch.full((1, 1, 1, 2), 20.0), np.zeros((1, 2, 3)), network)
    assert methods.guided_backprop(probe)[0] == pytest.approx([2, 0], abs=1e-5)
    assert methods.guided_backprop(methods.for_attack(probe))[0] == pytest.approx([0, 3], abs=1e-5)
    assert network[1] is rectifier


def test_timms_layers_are_found_and_guided_without_changing_the_score():
    network = timm.create_model("mobilenetv3_small_050", num_classes=1).eval()
    image = torch.randn(1, 3, 64, 64)
    assert last_feature_map(network, image) is network.blocks
    guided = guidable(network)
    assert isinstance(guided.bn1.act, nn.ReLU)
    assert torch.equal(guided(image), network(image))


def test_a_densenets_last_map_has_all_its_channels():
    network = timm.models.DenseNet(growth_rate=4, block_config=(2, 2), num_classes=1).eval()
    assert last_feature_map(network, torch.randn(1, 3, 32, 32)) is network.features


class Corners(nn.Module):
    """The brightness of one corner, and a large interaction of two others."""

    def forward(self, image):
        grey = image.mean(1)
        return grey[:, 0, 0] + 50 * grey[:, 0, -1] * grey[:, -1, 0]


@pytest.mark.parametrize("seed", [0, -1])
def test_lime_is_exact_where_regions_interact_in_pairs(seed):
    image = torch.zeros(1, 3, 60, 60)
    image[..., [0, 0, -1], [0, -1, 0]] = 1
    weights = methods.lime(Probe("", image, np.zeros((60, 60, 3)), Corners()), seed)
    assert weights[[0, 0, -1], [0, -1, 0]] == pytest.approx([1, 25, 25], abs=0.01)
    assert np.abs(weights[20:40]).max() < 1e-4


@pytest.mark.parametrize(("gain", "rounded"), [(30, True), (1e-3, False)])
def test_bfloat16_is_kept_only_where_it_keeps_the_map(monkeypatch, gain, rounded):
    backbone = Backbone("test_vit", pretrained=False, size=32, pooling="both")
    head = nn.Linear(backbone.channels, 1, bias=False)
    head.weight.data *= gain
    network = nn.Sequential(backbone, head, nn.Flatten(0)).eval()
    probe, maps = Probe("", torch.randn(1, 3, 32, 32), np.zeros((32, 32, 3)), network), []
    for native in (False, True):
        monkeypatch.setattr(methods, "has_bfloat16", lambda _, native=native: native)
        maps.append(methods.lime(probe).ravel())
    assert np.corrcoef(maps)[0, 1] > 0.98 and np.array_equal(*maps) != rounded
    assert backbone.network.blocks[0].attn.fused_attn


def test_lime_is_seeded_and_leaves_the_global_stream_alone():
    model = Own(small_cnn()).eval()
    [probe] = probes_of(model, batch_of(model, [scene(np.random.default_rng(0))]))
    before = torch.get_rng_state()
    first, again, other = (methods.lime(probe, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(before, torch.get_rng_state())
