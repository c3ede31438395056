"""Each row of a sheet explains the score that it claims to."""

import numpy as np
import pytest
import torch

from lightning_fas.inference import Detector
from lightning_fas.modules import Prediction, StackedEnsemble
from lightning_fas.modules.probes import VIEW_TITLES, probes_of
from lightning_fas.reporting.explain import methods
from tests.lightning_fas.small_models import FACE, SIZE, batch_of, ensemble, multi_branch, scene

FUSIONS = ("apm", "apm_weighted", "concatenation", "sum", "fixed_sum", "bilinear", "tff")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "settings",
    [{"views": ["depth"]}, {"views": ["high", "rgb"]}, *({"fusion": name} for name in FUSIONS)],
    ids=str,
)
def test_each_branch_is_explained_through_the_models_own_score(settings):
    model = multi_branch(**settings).eval().to_channels_last()
    batch = batch_of(model, [scene(np.random.default_rng(0))])
    probes, score = probes_of(model, batch), model.score(batch).item()
    views = settings.get("views", ["rgb", "low", "high", "depth"])
    assert [probe.name for probe in probes] == [VIEW_TITLES[view] for view in views]
    for probe in probes:
        scores = probe.network(torch.cat([probe.image, probe.image + 1])).tolist()
        assert scores[0] == pytest.approx(score, abs=1e-5)
        assert scores[1] != scores[0]
        assert methods.grad_cam(probe).shape == probe.picture.shape[:2]
        assert methods.guided_backprop(probe).any()


@pytest.mark.parametrize("bases", [["lstm", "bilstm", "gru"], ["bilstm"], []], ids=str)
def test_each_alpha_is_explained_by_its_own_cnn_on_one_segment(bases):
    model = ensemble(alphas=[0.5, 1.0, 1.5][: len(bases) or 1], base_models=bases)
    detector = Detector(model)
    [batch] = detector.batches(detector.extract([FACE, FACE[:, ::-1]]).items)
    probes = probes_of(model, batch, step=1)
    expected = model.score(batch)[0, 1, -len(probes) :].tolist()
    seen = []
    for k, cnn in enumerate(model.cnns):
        cnn.register_forward_pre_hook(lambda _, args, k=k: seen.append((k, len(args[0]))))
    scores = [probe.network(probe.image).item() for probe in probes]
    assert scores == pytest.approx(expected, abs=1e-5)
    assert seen == [(k, 1) for k in range(len(model.cnns))]
    assert all(methods.guided_backprop(probe).any() for probe in probes)


def test_a_subclass_with_its_own_forward_is_run_whole():
    class LastAlpha(StackedEnsemble):
        def forward(self, batch):
            means = batch["image"][:, :, -1].mean((2, 3, 4))
            return Prediction(means, means)

    model = LastAlpha(size=SIZE, backbone="test_resnet", matcher="none", segment_length=1)
    detector = Detector(model)
    [batch] = detector.batches(detector.extract([FACE, FACE // 2]).items)
    probes = probes_of(model, batch, step=1)
    assert [probe.name for probe in probes] == ["α = 0.5", "α = 1", "α = 1.5"]
    assert torch.allclose(probes[2].network(probes[2].image), model(batch).logits[:, 1])
    assert [np.abs(methods.occlusion(probe)).max() > 1e-4 for probe in probes] == [0, 0, 1]
