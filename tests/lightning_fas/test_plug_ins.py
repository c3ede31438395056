"""What a method of a user's may do without copying the base class."""

import json
from pathlib import Path

import pytest
import timm
import torch
from kornia.augmentation import ColorJitter, RandomHorizontalFlip, RandomResizedCrop
from pytorch_lightning.strategies import DDPStrategy
from timm.data import resolve_data_config
from torch import nn
from torch.optim import SGD

from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.faces import FaceCrops, FaceDetector
from data_modules.inputs import Inputs
from data_modules.loading.features import Encoder
from data_modules.loading.samplers import VideoSampler
from data_modules.transforms.augmentation import Augmentation
from data_modules.transforms.views import Views, normalise
from lightning_fas import Detector
from lightning_fas.modules import AntiSpoofingModule, BackboneClassifier, Prediction, Stage
from lightning_fas.modules.callbacks import StrategySettings, TimmSyncBatchNorm
from lightning_fas.networks.backbone import Backbone
from tests.lightning_fas.test_trainer import new_trainer

DEIT, SWIN = "deit_tiny_distilled_patch16_224.fb_in1k", "swin_tiny_patch4_window7_224.ms_in1k"
CLIP = "vit_base_patch32_clip_224.openai"


class Dimmed(Views):
    def __init__(self):
        super().__init__()
        self.register_buffer("gain", torch.tensor([0.5]))

    def picture(self, batch):
        return super().picture(batch) * self.gain


class Clips(AntiSpoofingModule):
    """A 3-D convolution over windows, behind a transform with a buffer."""

    def __init__(self, schedule: str = "constant", two_views: bool = False, activation=None):
        inputs = Inputs(FaceCrops(16, frames=4), Dimmed(), window=3, two_views=two_views)
        super().__init__(inputs, 0.1, schedule)
        self.convolution, self.head, self.batches = (
            nn.Conv3d(3, 2, 3, padding=1),
            nn.Linear(2, 1),
            [],
        )

    def forward(self, batch):
        self.batches += [batch] * self.training
        features = self.convolution(batch["image"].transpose(1, 2)).mean((3, 4)).transpose(1, 2)
        return Prediction(self.head(features)[..., 0], features)


class TwoOptimisers(Clips):
    def optimizer(self):
        return [SGD(part.parameters(), 0.1) for part in (self.convolution, self.head)]


class ByHand(TwoOptimisers):
    """Manual optimisation as Lightning's manual shows it."""

    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch, batch_idx):
        for optimizer in self.optimizers():
            self.descend(optimizer, self(batch).logits.tanh().mean())


class WarmedUp(Clips):
    def configure_stages(self, data):
        return [Stage("few", self, set(data.splits.train[:8])), Stage("all", self)]


class Centre(FaceDetector):
    def __init__(self, side: float = 0.5):
        self.side = side

    def __call__(self, image, thorough=True):
        side = self.side * min(image.shape[:2])
        return [((image.shape[1] - side) / 2, (image.shape[0] - side) / 2, side, side)]


class FirstTwo(VideoSampler):
    def __call__(self, records, numbers, seed):
        return (number % 2 for number in numbers)


@pytest.fixture
def data(corpus):
    return AntiSpoofingData(["C"], "M", corpus, batch_size=6, epoch_steps=2)


def test_windows_train_through_a_3d_convolution_and_views_follow_the_model(data, tmp_path):
    model, trainer = Clips(), new_trainer(max_steps=2)
    trainer.fit(model, data)
    trainer.save_checkpoint(tmp_path / "own.ckpt")
    row = trainer.predict(model, data)[0]
    detector = Detector.load(tmp_path / "own.ckpt", trust=[__name__])
    assert detector(data.videos["test"][0].record.files[0]).score == pytest.approx(
        row["score"], abs=1e-4
    )
    assert model.to("meta").inputs.views.gain.is_meta


def test_several_optimisers_train_as_one_would_and_follow_the_schedule(data):
    class One(Clips):
        def optimizer(self):
            return SGD(self.parameters(), 0.1)

    models = []
    for kind in (One, TwoOptimisers):
        torch.manual_seed(0)
        models.append(kind("cosine"))
        new_trainer(max_steps=5).fit(models[-1], data)
    assert [len(model.batches) for model in models] == [5, 5]
    torch.testing.assert_close(*(model.state_dict() for model in models))
    with pytest.raises(InputError, match="update_step"):
        new_trainer(max_steps=1, gradient_clip_val=1).fit(TwoOptimisers(), data)


def test_max_steps_counts_batches_under_manual_optimisation(data):
    model, trainer = ByHand(), new_trainer(max_steps=5)
    trainer.fit(model, data)
    assert (trainer.global_step, len(model.batches)) == (5, 2 * 5)


def test_a_model_may_be_its_own_stages(data):
    model = WarmedUp()
    model.fit_stages(data, lambda stage: new_trainer(max_steps={"few": 3}.get(stage, 2)))
    steps = {name: stage["steps"] for name, stage in model.training_record.stages.items()}
    assert steps == {"few": 3, "all": 2}
    assert max(batch["video"].max() for batch in model.batches[:3]) < 8


def test_two_views_are_the_same_samples_augmented_apart(data):
    new_trainer(max_steps=1).fit(model := Clips(two_views=True), data)
    [batch] = model.batches
    for name in ("video", "position", "label", "crop"):
        assert len(batch[name]) == 12 and torch.equal(*batch[name].chunk(2))
    first, second = batch["picture"].chunk(2)
    assert ((first - second).abs().flatten(1).mean(1) > 1e-3).all()


def test_an_argument_that_no_checkpoint_can_hold_is_asked_for(data, tmp_path):
    (trainer := new_trainer(max_steps=1)).fit(Clips(activation=nn.ReLU()), data)
    trainer.save_checkpoint(file := tmp_path / "own.ckpt")
    with pytest.raises(InputError, match="activation"):
        Clips.load_from_checkpoint(file)
    assert (
        Clips.load_from_checkpoint(file, activation=nn.ReLU()).threshold == trainer.model.threshold
    )


def test_all_frames_of_a_window_get_one_draw():
    torch.manual_seed(0)
    frames = torch.rand(32, 1, 3, 8, 8).expand(-1, 4, -1, -1, -1)
    flipped = Augmentation([RandomHorizontalFlip()])(frames, None)[0]
    assert 8 < (flipped == frames).flatten(1).all(1).sum() < 24
    changed = Augmentation([RandomResizedCrop((8, 8)), ColorJitter(0.5)])(frames, None)[0]
    for windows in (flipped, changed):
        assert torch.equal(windows, windows[:, :1].expand_as(windows))


def test_a_recipe_names_its_sampler_augmentation_and_detector(cli, fit_args, corpus, tmp_path):
    erase = {"class_path": "kornia.augmentation.RandomErasing", "init_args": {"p": 1.0}}
    classes = {
        "sampler": {"class_path": f"{__name__}.FirstTwo"},
        "augmentation": {"transforms": [erase]},
        "detector": {"class_path": f"{__name__}.Centre", "init_args": {"side": 0.4}},
    }
    cli(*fit_args("recommended", tmp_path, "--config", json.dumps({"data": classes})))
    assert (
        "already finished" in cli("fit", "-c", tmp_path / "config.yaml", "--run_dir", tmp_path).err
    )
    model, video = ("--ckpt_path", tmp_path / "model.ckpt"), min(corpus.rglob("*.mp4"))
    assert f"--trust {__name__}" in cli("predict", *model, video, fails=True).err
    cli("test", *model, "--trust", __name__, "--run_dir", tmp_path / "again")
    assert (tmp_path / "again/scores-test.csv").read_text() == (
        tmp_path / "scores-test.csv"
    ).read_text()
    decision = Detector.load(tmp_path / "model.ckpt", trust=[__name__])(video)
    assert (
        decision.box[2] == decision.box[3]
        and f"{decision.score:.3f}"[:-1] in Path(tmp_path, "scores-test.csv").read_text()
    )


def test_the_sampler_and_augmentation_make_the_batches(corpus):
    own = {"sampler": FirstTwo(), "augmentation": Augmentation([RandomHorizontalFlip(p=1)])}
    data = AntiSpoofingData(["C"], None, corpus, batch_size=4, detector=Centre(), **own)
    new_trainer(max_steps=1).fit(model := Clips(), data)
    [batch] = model.batches
    assert batch["video"].tolist() == [0, 1, 0, 1]
    torch.testing.assert_close(batch["picture"], Dimmed().picture(batch).flip(-1))


@pytest.mark.parametrize("name", [DEIT, SWIN, CLIP, "inception_v3.tf_in1k"])
def test_a_backbone_gets_its_own_statistics_and_gives_channels_first(name):
    backbone, seen = Backbone(name, stage=1, pretrained=False).eval(), []
    backbone.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    maps = backbone(normalise(picture := torch.rand(2, 3, 96, 96)))
    own = resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(name).to_dict())
    mean, std = (torch.tensor(own[key]).view(3, 1, 1) for key in ("mean", "std"))
    torch.testing.assert_close(seen[0], (picture - mean) / std)
    assert maps.shape[:2] == (2, backbone.channels) and maps.shape[2] == maps.shape[3]


@pytest.mark.parametrize(
    ("name", "pooling", "tuning"),
    [(DEIT, "both", "lora"), (SWIN, "mean", "full"), (CLIP, "token", "full")],
)
def test_transformers_train_with_no_weight_unused(name, pooling, tuning):
    model = BackboneClassifier(name, False, 64, layers=[0, 1], pooling=pooling, tuning=tuning)
    batch = model.inputs.views({"crop": torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8)})
    model(batch).logits.sum().backward()
    assert [n for n, w in model.named_parameters() if w.requires_grad and w.grad is None] == []


def test_lightnings_sync_batch_norm_would_drop_timms_activations():
    trainer = new_trainer(strategy=DDPStrategy(), sync_batchnorm=True)
    backbone = Backbone("mobilenetv3_small_100", pretrained=False).eval()
    before = backbone(image := torch.randn(2, 3, 32, 32))
    theirs = trainer.strategy._layer_sync
    StrategySettings().setup(trainer, Clips(), "fit")
    assert isinstance(trainer.strategy._layer_sync, TimmSyncBatchNorm)
    assert not torch.allclose(theirs.apply(backbone).eval()(image), before, atol=0)


class Gain(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, pictures):
        return self.gain * pictures


def test_cached_copies_follow_the_settings_of_a_users_transform(corpus):
    encoder = Encoder(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), Views(), published=True)

    def brightnesses(gain):
        data = AntiSpoofingData(["C"], None, corpus, augmentation=Augmentation([Gain(gain)]))
        data.set_inputs(Inputs(FaceCrops(16, frames=4), Views(), encoders=(encoder,), copies=1))
        data.setup("fit")
        video = data.usable("train")[0]
        read = data.extractor(torch.device("cpu")).reader([encoder], [video], copies=1)
        return sorted({float(read(video, 0, seed)["features"].mean()) for seed in range(9)})

    (dark, plain), (darker, same) = brightnesses(0.5), brightnesses(0.1)
    assert darker < dark < plain == same
