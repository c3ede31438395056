"""Every model on a pretend device and in mixed precision, which is as near a GPU as CI gets."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins import MixedPrecision
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from data_modules.datamodule import AntiSpoofingData
from data_modules.faces import FaceDetector
from data_modules.transforms.augmentation import Augmentation
from data_modules.transforms.views import Views
from lightning_fas import Detector
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.building import build
from lightning_fas.modules.ensemble.network import SequenceClassifier
from lightning_fas.modules.probes import probes_of
from lightning_fas.reporting.explain import methods
from lightning_fas.training.config import load_config
from lightning_fas.training.workspace import new_data
from tests.conftest import TINY as OURS
from tests.lightning_fas.pretend_device import DEVICE, pretend_device, trainer_options
from tests.lightning_fas.small_models import FACE, Own, scene, small_cnn
from tests.lightning_fas.test_baselines import QUIET
from tests.lightning_fas.test_baselines import TINY as BASELINES

pytestmark = pytest.mark.filterwarnings("ignore:.*meta parameter")

OPTIONS = {name: value for name, value in QUIET.items() if name != "accelerator"}
RECIPES = {name: (path, {}) for name, path in OURS.items()}
RECIPES |= {name: (f"{name}_small", own | {"frames": 1}) for name, own in BASELINES.items()}
RECIPES["ensemble"] = (OURS["ensemble"], {"folds": 2})


class WholePicture(FaceDetector):
    def __call__(self, frame, thorough=True):
        return [(0, 0, *frame.shape[1::-1])]


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("stills"), np.random.default_rng(0)
    for source in "ab":
        rows = ["path,label,subject,split"]
        (root / source).mkdir()
        for k in range(6):
            Image.fromarray(FACE[::2, ::2] // 2 + scene(rng, size=128) // 2).save(
                root / source / f"{k}.png"
            )
            split = "train" if k < 4 else "dev"
            rows.append(f"{k}.png,{('live', 'attack')[k % 2]},{source}{k // 2},{split}")
        (root / source / "manifest.csv").write_text("\n".join(rows))
    return root


@pytest.fixture(scope="module", params=RECIPES)
def settings(request, stills):
    recipe, changes = RECIPES[request.param]
    data = {"root": stills, "sources": ["a", "b"], "batch_size": 4, "epoch_steps": 2}
    return load_config(recipe, model={"init_args": changes}, data=data).settings


def model_and_data(settings):
    torch.manual_seed(0)
    model = build(AntiSpoofingModule, settings["model"])
    model.inputs = model.inputs.with_detector(WholePicture())
    return model, new_data(settings["data"])


class SecondStep(Callback):
    """Keeps the waits from the end of the first step, which sets things up, to that of the next."""

    def __init__(self, waits):
        self.all, self.waits, self.steps = waits, [], 0

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 2:
            self.waits, self.steps = [*self.waits, *self.all], self.steps + 1
        self.all.clear()


def test_a_model_trains_without_waiting_then_scores_and_explains(settings, stills, monkeypatch):
    monkeypatch.setattr(methods, "OCCLUSION_WINDOWS", 1)
    model, data = model_and_data(settings)
    with pretend_device() as waits:
        watch = SecondStep(waits)
        model.fit_stages(
            data, lambda _: Trainer(max_steps=2, callbacks=[watch], **trainer_options(), **OPTIONS)
        )
        detector = Detector(model)
        items = detector.extract(stills / "a" / "0.png").items
        expected = detector.item_scores(items)
        model.to(DEVICE)
        assert detector.item_scores(items) == pytest.approx(expected, abs=1e-4)
        probe = probes_of(model, next(detector.batches(items)))[-1]
        # LIME does on the device just what occlusion does, many more times.
        for method in (methods.grad_cam, methods.guided_backprop, methods.occlusion):
            assert np.isfinite(method(probe)).all()
    assert watch.steps and math.isfinite(model.threshold)
    assert not watch.waits, "\n".join(sorted(set(watch.waits)))


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_a_model_trains_in_mixed_precision(settings, precision):
    def new_trainer(_):
        # A small scale, as the usual one spends the first steps on finding its level.
        scaler = torch.amp.GradScaler("cpu", 4.0) if precision == "16-mixed" else None
        return Trainer(max_steps=1, plugins=MixedPrecision(precision, "cpu", scaler), **QUIET)

    model, data = model_and_data(settings)
    model.fit_stages(data, new_trainer)
    assert math.isfinite(model.threshold)
    assert all(weight.isfinite().all() for weight in model.parameters())
    for stage in model.training_record.stages.values():
        assert stage["precision"] == precision and math.isfinite(stage["history"][0]["train/loss"])


class Tint(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("gains", torch.tensor([0.9, 1.0, 1.1]).view(3, 1, 1))

    def forward(self, picture):
        return picture * self.gains


class TintedViews(Views):
    def __init__(self):
        super().__init__()
        self.tint = Tint()

    def derive(self, picture, random=False):
        return super().derive(self.tint(picture))


def test_the_buffers_of_views_and_augmentations_follow_the_model(stills):
    model = Own(small_cnn())
    model.inputs = replace(model.inputs, views=TintedViews()).with_detector(WholePicture())
    data = AntiSpoofingData(["a"], root=stills, batch_size=2, augmentation=Augmentation([Tint()]))
    with pretend_device():
        Trainer(max_steps=1, **trainer_options(), **OPTIONS).fit(model, data)
        on_cpu = Detector(model)(FACE).score
        assert Detector(model.to(DEVICE))(FACE).score == pytest.approx(on_cpu, abs=1e-4)


def test_the_pretend_device_catches_what_a_gpu_would():
    with pretend_device() as waits:
        values = torch.arange(3.0, device=DEVICE)
        for mistake in (lambda: values + torch.ones(3), values.numpy, values.double):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()
        assert (2 * values).is_meta and not waits
        assert values[2].item() == 2 and len(waits) == 1
        values.cpu(), values[values > 0], values.nonzero(), values.new_tensor([1, 2])
    assert len(waits) == 5


def test_the_bilstm_reads_padded_windows_as_packing_would():
    network, steps = SequenceClassifier("bilstm", 5, 4), torch.randn(4, 3, 5)
    length = torch.tensor([2, 3, 1, 2])
    packed = network.rnn(pack_padded_sequence(steps, length, True, False))[0]
    valid = torch.arange(3) < length[:, None]
    expected = pad_packed_sequence(packed, True)[0]
    torch.testing.assert_close(network(steps, length)[1][valid], expected[valid])
