import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import yaml
from skimage import data
from torch import nn

from data_modules.errors import InputError
from data_modules.faces import FaceCrops, FaceDetector
from data_modules.inputs import Inputs
from data_modules.transforms.views import Views
from lightning_fas.cli import main
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.inference import Detector
from lightning_fas.inference.export import export
from lightning_fas.inference.onnx_file import OnnxGraph
from lightning_fas.modules import AntiSpoofingModule, Prediction
from lightning_fas.modules.building import build
from lightning_fas.runs.model_file import load_model


def export_all(runs, folders, *options):
    files = {model: folders.mktemp("onnx") / "model.onnx" for model in runs}
    for model, file in files.items():
        checkpoint = str(runs[model] / "model.ckpt")
        assert main(["export", "--ckpt_path", checkpoint, "--out", str(file), *options]) == 0
    return files


@pytest.fixture(scope="module")
def exported(runs, tmp_path_factory):
    return export_all(runs, tmp_path_factory, "--crops")


@pytest.fixture(scope="module")
def whole(runs, tmp_path_factory):
    return export_all(runs, tmp_path_factory)


def assert_agreement(model, file):
    graph = OnnxGraph(file)
    for size in (1, 3):
        for axes in [(size, t) for t in (1, 2, 3)] if model.inputs.window else [(size,)]:
            batch = {
                each.name: torch.randint(256, (*axes, *each.shape[len(axes) :]), dtype=torch.uint8)
                for each in graph.session.get_inputs()
            }
            if "mean" in batch:  # Without fill_border, the graph has no use for it.
                batch.setdefault("coverage", batch["mean"][..., :1])
            with torch.no_grad():
                expected = model(model.inputs.views(batch)).logits
            [got] = graph({name: batch[name].numpy() for name in graph.inputs}, "score")
            np.testing.assert_allclose(got, expected, atol=1e-4, rtol=0)


def untrained(model):
    model.threshold = 0.0
    return model


def test_one_file_agrees_with_the_checkpoint_at_every_size(runs, exported, model):
    assert list(exported[model].parent.iterdir()) == [exported[model]]
    assert_agreement(load_model(runs[model] / "model.ckpt"), exported[model])


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("multi_branch", {"views": ["high", "depth"], "fusion": "apm_weighted"}),
        ("multi_branch", {"views": ["low", "depth"], "fusion": "concatenation", "crop_size": 42}),
        ("ensemble", {"alphas": [1.5], "base_models": [], "fill_border": False}),
        ("ensemble", {"alphas": [0.5], "base_models": ["bilstm"], "window": 1}),
        ("recommended", {"tuning": "frozen", "margins": [0.3], "pooling": "token"}),
        ("recommended", {"backbone": "test_resnet", "tuning": "full", "pooling": "mean"}),
    ],
)
def test_ablations_export_too(tiny, tmp_path, name, changes):
    spec = yaml.safe_load(Path(tiny[name]).read_text())["model"]
    spec["init_args"] |= changes
    model = build(AntiSpoofingModule, spec)
    export(untrained(model), tmp_path / "model.onnx", crops=True)
    assert_agreement(model, tmp_path / "model.onnx")


def test_predict_gives_the_same_rows_from_every_file(cli, runs, exported, whole, corpus, model):
    files = [next(corpus.rglob("*.mov")), Path(data.__file__).with_name("brick.png")]
    calls = [
        cli("predict", "--ckpt_path", file, *files, "--json")
        for file in (runs[model] / "model.ckpt", exported[model], whole[model])
    ]
    checkpoint, crops, frames = ([json.loads(r) for r in call.out.splitlines()] for call in calls)
    assert crops == [pytest.approx(row, abs=1e-5) for row in checkpoint]
    assert frames == [pytest.approx(row, abs=1e-3) for row in checkpoint]
    assert frames[1]["decision"] == "no_face"
    assert all("simulated" in call.err for call in calls)
    assert (OnnxGraph(whole[model]).inputs == ["frame"]) == (model != "ensemble")


def test_a_short_last_window_is_scored_without_its_padding(runs, exported):
    frames = [np.roll(data.astronaut(), 9 * k, axis=1) // (1 + k // 4) for k in range(8)]
    checkpoint, graph = map(Detector.load, (runs["ensemble"] / "model.ckpt", exported["ensemble"]))
    items = graph.extract(frames).items
    assert len(items) == 4
    assert graph.item_scores(items) == pytest.approx(checkpoint.item_scores(items), abs=1e-6)


def test_the_manuals_example_gives_the_detectors_score(runs, exported, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
    [code] = [c for c in re.findall(r"```python\n(.*?)```", manual, re.S) if "def judge" in c]
    assert "lightning_fas" not in code
    for model in exported.keys() - {"ensemble"}:
        monkeypatch.chdir(exported[model].parent)
        exec(code, example := {})
        result = Detector.load(runs[model] / "model.ckpt")(data.astronaut())
        score, decision = example["judge"](data.astronaut(), result.box)
        assert (score, decision) == (pytest.approx(result.score, abs=1e-5), result.decision)


class Brightness(AntiSpoofingModule):
    def __init__(self, traceable):
        super().__init__(Inputs(FaceCrops(size=16), Views()))
        self.traceable = traceable

    def forward(self, batch):
        means = batch["picture"].mean((2, 3))
        return Prediction(means[:, 0] * (1 if self.traceable else float(means.max())), means)


@pytest.mark.parametrize("crops", [True, False])
def test_a_users_model_is_written_only_if_its_graph_agrees(tmp_path, crops):
    file = tmp_path / "own.onnx"
    export(untrained(Brightness(traceable=True)), file, crops)
    grey = np.full((99, 99, 3), 51, np.uint8)
    assert Detector.load(file)(grey, (9, 9, 60, 60)).score == pytest.approx(0.2, abs=1e-5)
    before = file.read_bytes()
    with pytest.raises(InputError, match="nothing was written"):
        export(untrained(Brightness(traceable=False)), file, crops)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_another_face_detector_cannot_go_into_the_file(tmp_path):
    model = untrained(Brightness(traceable=True))
    model.inputs = model.inputs.with_detector(FaceDetector())
    with pytest.raises(InputError, match="Add --crops"):
        export(model, tmp_path / "own.onnx")


class Tokens(AntiSpoofingModule):
    """Like a transformer, it has one channel that dwarfs the others."""

    def __init__(self, spread):
        super().__init__(Inputs(FaceCrops(size=32), Views()))
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(192, 256), nn.GELU(), nn.Linear(256, 128))
        self.layers[0].weight.data[:, 0] /= 300
        self.threshold = 0.0
        self.training_record.dev = {"": Scores(np.array([-spread, spread]), np.array([0, 1]) > 0)}

    def forward(self, batch):
        tokens = batch["image"].reshape(-1, 16, 192) * torch.tensor([300.0] + [1.0] * 191)
        features = self.layers(tokens).mean(1)
        return Prediction(features.sum(1), features)


def test_int8_is_kept_only_if_it_moves_scores_little_beside_their_spread(tmp_path):
    file, model = tmp_path / "own.onnx", Tokens(spread=1)
    assert export(model, file).precision == "int8"
    exact, fast = (each(data.astronaut()).score for each in (Detector(model), Detector.load(file)))
    assert 0 < abs(exact - fast) < 0.05
    weights = [onnx.numpy_helper.to_array(each) for each in onnx.load(file).graph.initializer]
    weights = [each.astype(int) for each in weights if each.dtype == np.int8]
    assert len(weights) == 2
    for each in weights:  # Or a CPU without VNNI would saturate.
        assert 255 * np.abs(each[0::2] + each[1::2]).max() < 2**15
    assert export(model, file, float32=True).precision == "float32"
    assert export(Tokens(spread=1e-4), file).precision == "float32"
    assert Detector.load(file)(data.astronaut()).score == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("command", ["test", "validate", "calibrate", "export", "explain"])
def test_other_commands_ask_for_the_checkpoint(cli, exported, corpus, tmp_path, command):
    more = {
        "calibrate": ["--bpcer", "0.5", "--out", tmp_path / "new.ckpt"],
        "export": ["--out", tmp_path / "new.onnx"],
        "explain": [next(corpus.rglob("*.mov")), "--out", tmp_path],
    }.get(command, [])
    error = cli(command, "--ckpt_path", exported["ensemble"], *more, fails=True).err
    assert "ONNX" in error and "checkpoint" in error


def test_export_cannot_replace_a_checkpoint(cli, runs):
    checkpoint = runs["ensemble"] / "model.ckpt"
    assert ".onnx" in cli("export", "--ckpt_path", checkpoint, "--out", checkpoint, fails=True).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": "3"}, "Upgrade"),
        ({"product": '"stranger.Crops"'}, "may not import"),
        ({"threshold": "null"}, "lacks the metadata"),
        (None, "damaged"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused(exported, tmp_path, change, message):
    graph, file = onnx.load(exported["ensemble"]), tmp_path / "other.onnx"
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    onnx.helper.set_model_props(graph, metadata | (change or {}))
    file.write_bytes(graph.SerializeToString()[: None if change else 5000])
    with pytest.raises(InputError, match=message):
        Detector.load(file)
