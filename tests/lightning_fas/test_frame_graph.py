"""The exported file alone, from a frame to a decision."""

import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from data_modules.faces import FaceCrops
from data_modules.inputs import Inputs
from data_modules.media.images import resize
from data_modules.transforms.views import Views
from lightning_fas import Detector
from lightning_fas.inference.export import export
from lightning_fas.inference.robustness import SPOILINGS
from lightning_fas.modules import AntiSpoofingModule, Prediction
from tests.data_modules.encoding import write_lossless
from tests.lightning_fas.small_models import ATTACK, FACE, LIVE, beside, redness


def distant(picture):
    frame = np.full((481, 643, 3), 128, np.uint8)
    frame[:90, 300:390] = resize(picture, 90, 90)
    return frame


PICTURES = {
    "live": (LIVE, "live"),
    "attack": (ATTACK, "attack"),
    "large and odd": (resize(LIVE, 1001, 987), "live"),
    "cut to the face": (FACE[70:170, 80:170], "live"),
    "two live": (beside(LIVE, LIVE), "live"),
    "bystander": (beside(LIVE, ATTACK), "unsure"),
    "dark": (LIVE // 7, "unsure"),
    "distant": (distant(LIVE), "unsure"),
    "blurred": (cv2.GaussianBlur(LIVE, (0, 0), 4), "unsure"),
    "noisy": (SPOILINGS["Noise of 20 levels"](LIVE, None), "unsure"),
    "compressed": (SPOILINGS["JPEG quality 15"](LIVE, None), "unsure"),
    "black": (LIVE * 0, "no_face"),
    "grey": (LIVE * 0 + 128, "no_face"),
    "8×8": (LIVE[:8, :8], "no_face"),
    "one pixel": (LIVE[:1, :1], "no_face"),
    "one row": (np.tile(LIVE[:1], (1, 9, 1)), "no_face"),
}


@pytest.fixture(scope="module")
def session(redness_file):
    return onnxruntime.InferenceSession(redness_file)


@pytest.mark.parametrize("name", PICTURES)
def test_onnxruntime_alone_decides_as_the_checkpoint_does(session, redness_file, name):
    picture, decision = PICTURES[name]
    outputs = ["live", "score", "box", "status", "reason", "scores"]
    live, score, box, status, reason, scores = session.run(outputs, {"frame": picture.copy()})
    expected, loaded = Detector(redness())(picture), Detector.load(redness_file)(picture)
    assert status == expected.decision == loaded.decision == decision
    assert live == (decision == "live")
    assert expected.reason.startswith(str(reason)) and loaded.reason == expected.reason
    assert bool(str(reason)) == (decision not in ("live", "attack"))
    assert scores == pytest.approx([face.score for face in expected.faces], abs=1e-3)
    assert box == pytest.approx(expected.box or (0, 0, 0, 0), abs=0.1)
    assert score == pytest.approx(expected.score or np.nan, abs=1e-3, nan_ok=True)


def test_a_48_megapixel_photo_gets_a_status(session):
    photo = np.full((6000, 8000, 3), 128, np.uint8)
    assert session.run(["status"], {"frame": photo}) == ["no_face"]
    photo[:2560, :2560] = resize(LIVE, 2560, 2560)
    assert session.run(["status"], {"frame": photo}) == ["live"]


def test_the_file_is_standard_and_opens_without_a_warning(redness_file, capfd):
    onnx.checker.check_model(graph := onnx.load(redness_file))
    assert [(each.domain, each.version) for each in graph.opset_import] == [("", 17)]
    assert [each.name for each in onnxruntime.InferenceSession(redness_file).get_inputs()] == [
        "frame"
    ]
    assert not capfd.readouterr().err


class Checksum(AntiSpoofingModule):
    """Each level of difference in one pixel of its crop moves the score by one."""

    def __init__(self):
        super().__init__(Inputs(FaceCrops(16, margin=0, exact=True), Views()))
        self.threshold = 0.0

    def forward(self, batch):
        total = batch["crop"].float().sum((1, 2, 3))
        return Prediction(total / 1000, total)


def test_crops_and_measures_are_those_of_preparation_at_any_size(tmp_path):
    export(Checksum(), file := tmp_path / "model.onnx")
    ours, graph = Detector(Checksum()), Detector.load(file)
    noise = np.random.default_rng(0).integers(256, size=(500, 450, 3), dtype=np.uint8)
    sizes = [
        (16, 16),
        (32, 32),
        (48, 48),
        (7, 11),
        (9, 40),
        (37, 53),
        (201, 403),
        (1, 1),
        (999, 99),
    ]
    for size in sizes:
        expected, got = (each.extract(noise, (3, 5, *size)) for each in (ours, graph))
        assert graph.decide(got).score == pytest.approx(ours.decide(expected).score, abs=0.003)
        assert got.items[0]["quality"] == pytest.approx(expected.items[0]["quality"], abs=2e-3)


def run(code, *args, **options):
    command = [sys.executable, "-c", code, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_manuals_five_lines_decide_on_a_photo(redness_file, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
    [code] = [c for c in re.findall(r"```python\n(.*?)```", manual, re.S) if '"frame"' in c]
    assert len([line for line in code.splitlines() if line]) == 5 and "lightning_fas" not in code
    (tmp_path / "model.onnx").write_bytes(redness_file.read_bytes())
    exif = Image.Exif()
    exif[0x0112] = 6  # As a phone stores an upright photo.
    Image.fromarray(np.rot90(LIVE)).save(tmp_path / "photo.jpg", quality=95, exif=exif)
    assert "True" in run(code, cwd=tmp_path)


def test_detector_and_predict_import_no_torch(redness_file, tmp_path):
    Image.fromarray(LIVE).save(tmp_path / "live.png")
    Image.fromarray(LIVE * 0).save(tmp_path / "dark.png")
    video = write_lossless(tmp_path / "attack.mp4", [ATTACK] * 3)
    code = """
import sys
from lightning_fas import Detector
from lightning_fas.cli import main
model, folder, video = sys.argv[1:]
assert Detector.load(model)(f"{folder}/live.png", box=(78, 66, 92, 112))
assert not main(["predict", "--ckpt_path", model, folder, "--annotate", f"{folder}/out"])
assert not main(["predict", "--ckpt_path", model, video, "--stream"])
assert not {"torch", "pytorch_lightning", "matplotlib", "scipy"} & set(sys.modules)
"""
    printed = run(code, redness_file, tmp_path, video)
    assert [printed.count(f",{each},") for each in ("live", "no_face", "attack")] == [1, 1, 4]
