"""The sheet, and the command that writes it."""

import shutil

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from skimage import data
from torch import nn

from lightning_fas.inference import Detector
from lightning_fas.reporting.explain import explanation as tiles
from lightning_fas.reporting.explain.explanation import HEADINGS, explain
from tests.lightning_fas.small_models import (
    FACE,
    SIZE,
    Own,
    ensemble,
    small_cnn,
)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def texts(figure):
    return "\n".join(text.get_text() for text in figure.texts).replace("\n", " ")


def captions(figure):
    """The text of each tile, by row."""
    found = [axes.get_xlabel() or "".join(t.get_text() for t in axes.texts) for axes in figure.axes]
    del found[-1]  # The colour bar.
    return np.reshape([text.replace("\n", " ") for text in found], (-1, len(HEADINGS))).tolist()


def test_evidence_against_the_decision_is_striped():
    evidence = np.array([[1.0, 1.0, -0.5, -0.5]] * 4)
    tile = tiles.change_tile(np.ones((4, 4, 3)), evidence, "attack")
    assert tile.caption == "up to 1 for attack\nup to 0.5 for live"
    (red, green, blue), against = tile.picture[0, 0], tile.picture[:, -1]
    assert green < red < blue and np.ptp(tile.picture[:, 0], axis=0).max() == 0
    assert (against[:, 1] > against[:, 0]).mean() == 0.5


@pytest.mark.parametrize("decision", ["live", "attack"])
def test_the_colour_bar_has_the_maps_colours_and_none_of_skin(decision):
    bar = tiles.colour_bar(decision)
    peak = tiles.heat_tile(np.ones((4, 4, 3)), np.ones((4, 4)), decision).picture[0, 0]
    solid, striped = (-1, 0) if decision == "live" else (0, -1)
    assert bar.ticks[solid].endswith(decision) and np.allclose(
        bar.colours[:, solid], peak, atol=0.02
    )
    assert np.ptp(bar.colours[:, striped], axis=0).max() > 0.3
    red, green, blue = bar.colours.T
    assert not ((red > green) & (green > blue)).any()


def test_the_size_of_a_gradient_is_not_drawn_as_evidence_for_a_class():
    tile = tiles.detail_tile(np.ones((2, 2, 3)), np.array([[0, 1.0], [2, 2]]), "live")
    assert tile.picture[..., 0].tolist() == [[1, 0.5], [0, 0]] and not np.ptp(tile.picture, 2).any()


def test_the_sheet_gives_the_decision_that_predict_gives(runs, corpus, model):
    detector = Detector.load(runs[model] / "model.ckpt")
    video = next(corpus.rglob("*.mov"))
    decided, sheet = detector(video), explain(detector, video)
    assert f"{video.name}(simulated)" in texts(sheet).replace(" ", "")
    figures = f"Score {decided.score:.2f}, threshold {decided.threshold:.2f}."
    assert f"Decision: {decided.decision}. {figures}" in texts(sheet)
    assert f"evidence for {decided.decision}, as the score says" in texts(sheet)
    assert [axes.get_title() for axes in sheet.axes[:6]] == list(HEADINGS)
    names = {
        "recommended": ["crop, margin 0.1", "crop, margin 1"],
        "linear_probe": ["crop, margin 0", "crop, margin 1.5"],
        "multi_branch": ["RGB patch", "Low frequencies", "High frequencies", "Generated depth"],
        "ensemble": ["α = 0.5 its lstm", "α = 1 its bilstm", "α = 1.5 its gru"],
    }
    assert [row[0].partition(" scores")[0] for row in captions(sheet)] == names[model]
    assert "not apply" not in str(captions(sheet))


@pytest.mark.parametrize(("threshold", "pick"), [(-100, np.argmax), (100, np.argmin)])
def test_the_segment_shown_speaks_most_for_the_decision(threshold, pick):
    detector = Detector(ensemble(alphas=[1.0], base_models=[], window=2))
    detector.model.threshold = threshold
    frames = [(FACE * gain).astype(np.uint8) for gain in (0.8, 0.9, 1.0, 0.7, 0.6)]
    scores = [detector(frame).score for frame in frames]
    shown, sheet = pick(scores), explain(detector, frames)
    assert f"segment {shown + 1} of 5, which scores {scores[shown]:.2f}" in texts(sheet)
    assert sheet.axes[0].images[0].get_array().mean() == pytest.approx(
        frames[shown].mean() / 255, abs=0.005
    )


class Frozen(nn.Sequential):
    @torch.no_grad()
    def forward(self, image):
        return super().forward(image)


@pytest.mark.parametrize(
    ("network", "missing"),
    [
        (small_cnn, {}),
        (
            lambda: timm.create_model("test_vit", img_size=SIZE, num_classes=1),
            {"Grad-CAM": "no convolutional feature map"},
        ),
        (
            lambda: nn.Sequential(nn.Flatten(), nn.Linear(3 * SIZE**2, 1)),
            {"Grad-CAM": "no convolutional feature map", "Guided backprop": "no ReLU"},
        ),
        (
            lambda: Frozen(small_cnn()),
            {"Grad-CAM": "no gradient", "Guided backprop": "no gradient"},
        ),
    ],
    ids=["cnn", "vit", "linear", "frozen"],
)
def test_a_users_model_gets_one_row_that_says_what_does_not_apply(network, missing):
    [row] = captions(explain(Detector(Own(network())), FACE))
    notes = {heading: text for heading, text in zip(HEADINGS, row, strict=True) if "apply" in text}
    assert notes.keys() == missing.keys()
    assert all(reason in notes[heading] for heading, reason in missing.items())


def test_the_command_names_bad_files_and_keeps_namesakes_apart(cli, runs, tmp_path):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
    face = tmp_path / "a" / "$x^$.png"
    Image.fromarray(FACE).save(face)
    shutil.copy(face, tmp_path / "b")
    Image.fromarray(data.brick()).save(tmp_path / "a" / "brick.jpg")
    (tmp_path / "a" / "broken.mp4").write_bytes(b"not a video")
    shutil.copy(face, tmp_path / "earlier.png.explained.png")
    command = ["explain", "--ckpt_path", runs["multi_branch"] / "model.ckpt", "--out", tmp_path]
    done = cli(*command, tmp_path)
    sheets = [tmp_path / f"$x^$.png{number}.explained.png" for number in ("", "-2")]
    assert done.out.splitlines() == [str(sheet) for sheet in sheets]
    assert "brick.jpg: no face was found" in done.err
    assert "broken.mp4: not an image or video" in done.err
    first, second = (np.array(Image.open(sheet))[-1000:] for sheet in sheets)
    assert first.std() > 20 and np.array_equal(first, second)
    assert "No file could be" in cli(*command, tmp_path / "a" / "brick.jpg", fails=True).err
