"""Failing closed. The model here calls a face live if it is redder than it is blue."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from data_modules.faces import FaceCrops
from data_modules.faces.crops import Quality
from data_modules.media.images import resize
from lightning_fas import Detector
from lightning_fas.inference.doubts import doubt
from lightning_fas.inference.robustness import SPOILINGS
from tests.lightning_fas.small_models import ATTACK, FACE, LIVE, beside, redness


@pytest.fixture(scope="module")
def detector():
    return Detector(redness())


def test_clear_pictures_are_decided(detector):
    assert [detector(each).decision for each in (LIVE, ATTACK)] == ["live", "attack"]
    assert detector(LIVE // 2).decision != "unsure"


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda picture: resize(picture, 96, 96), "px high: move closer"),
        (lambda picture: cv2.GaussianBlur(picture, (0, 0), 4), "blurred: hold still"),
        (lambda picture: SPOILINGS["JPEG quality 15"](picture, None)[3:, 5:], "higher quality"),
        (lambda picture: SPOILINGS["Noise of 20 levels"](picture, None), "noisy: add light"),
    ],
)
@pytest.mark.parametrize("picture", [LIVE, ATTACK])
def test_a_poor_picture_is_unsure_whatever_its_score(detector, picture, spoil, advice):
    result = detector(spoil(picture))
    assert (result.decision, advice in result.reason) == ("unsure", True)
    assert result.score is not None and result.box


def test_a_dark_picture_is_unsure(detector):
    result = detector(LIVE // 7)
    assert (result.decision, result.reason) == ("unsure", "the picture is too dark: add light")
    assert detector(ATTACK // 7).decision in ("unsure", "no_face")


def test_a_picture_too_dark_to_find_the_face_in_says_so(detector):
    assert detector(LIVE // 60).reason == "no face was found; the picture is too dark: add light"
    assert detector(np.full_like(LIVE, 128)).reason == "no face was found"


def test_darker_skin_in_the_same_light_is_no_worse_a_picture():
    darker = FACE.copy()
    darker[60:180, 75:175] //= 4
    light, dark = (
        Quality(*FaceCrops().item(0, each, (78, 66, 92, 112))["quality"]) for each in (FACE, darker)
    )
    assert dark[:3] == pytest.approx(light[:3], rel=0.03)
    assert dark.blockiness <= light.blockiness and dark.noise <= light.noise


def test_a_further_face_that_looks_like_an_attack_is_not_accepted(detector):
    result = detector(beside(LIVE, ATTACK))
    assert (result.decision, result.score > result.threshold) == ("unsure", True)
    assert "another face looks like an attack" in result.reason
    assert detector(beside(LIVE, LIVE)).decision == "live"
    assert detector(beside(ATTACK, LIVE)).decision == "attack"


def test_a_live_clip_spliced_with_an_attack_is_unsure(detector):
    result = detector([LIVE] * 7 + [ATTACK])
    assert (result.decision, result.score > result.threshold) == ("unsure", True)
    assert "frames disagree" in result.reason
    faces = detector.extract(LIVE).faces
    assert doubt(faces, np.array([0.9] * 7 + [-5]), (), threshold=0)
    assert not doubt(faces, np.array([2.0] * 7 + [-0.5]), (), threshold=0)


def test_a_face_in_few_frames_is_remarked_on(detector):
    assert "only 1 of 12 frames" in detector([LIVE] + [0 * LIVE] * 11).reason
    assert detector([LIVE] * 12).reason == detector(LIVE).reason == ""


def test_testing_counts_what_predict_calls_unsure_and_still_rates_it(cli, runs, model, tmp_path):
    pictures = {
        "live/clear": LIVE,
        "live/dark": LIVE // 7,
        "live/small": resize(LIVE, 96, 96),
        "attack/blurred": cv2.GaussianBlur(ATTACK, (0, 0), 4),
        "attack/pair": beside(LIVE, ATTACK),
        "attack/other-pair": beside(ATTACK, LIVE),
    }
    for name, picture in pictures.items():
        (path := tmp_path / "own" / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path)
    ckpt = ("--ckpt_path", runs[model] / "model.ckpt")
    printed = cli("test", *ckpt, "--data.target", tmp_path / "own", "--run_dir", tmp_path / "r").out
    result = json.loads((tmp_path / "r" / "result.json").read_text())
    rows = cli("predict", *ckpt, tmp_path / "own" / "attack").rows
    attacks = sum(row["decision"] == "unsure" for row in rows)
    assert (result["unsure_live"], result["unsure_attack"]) == (2, attacks)
    assert (result["scored_live"], result["scored_attack"]) == (3, 3)
    assert f"unsure: 2 live, {attacks} attack." in printed
    assert "Live images rejected" in printed and "video" not in printed.split("--ckpt_path")[0]
