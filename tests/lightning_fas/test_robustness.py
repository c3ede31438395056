import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.inference.robustness import SPOILINGS, UNSPOILED, spoiled_clip
from tests.lightning_fas.small_models import FACE

BOX = (78, 66, 92, 112)


def test_each_spoiling_does_what_its_name_says():
    spoiled = {name: spoil(FACE, BOX) for name, spoil in SPOILINGS.items()}
    assert len({picture.tobytes() for picture in (FACE, *spoiled.values())}) == len(SPOILINGS) + 1
    assert spoiled["Brightness × 0.1"].mean() == pytest.approx(FACE.mean() / 10, rel=0.01)
    red, _, blue = spoiled["Orange cast"].mean((0, 1)) / FACE.mean((0, 1))
    assert (red, blue) == pytest.approx((1, 0.4), abs=0.01)
    assert np.std(spoiled["Noise of 8 levels"].astype(int) - FACE) == pytest.approx(8, rel=0.05)
    assert len(spoiled["Distant: face 32 px high"]) == round(256 * 32 / 112)
    assert np.array_equal(spoiled["Cut to the face"], FACE[66:178, 78:170])


def test_a_cut_follows_a_face_that_moves(tmp_path):
    names = ("0.png", "1.png")
    for name, shift in zip(names, (0, 50), strict=True):
        Image.fromarray(np.roll(FACE, shift, axis=1)).save(tmp_path / name)
    faces = [{"frame": k, "box": np.add(BOX, (50 * k, 0, 0, 0))} for k in (0, 1)]
    record = SimpleNamespace(files=[tmp_path / name for name in names])
    clip = spoiled_clip(record, SPOILINGS["Cut to the face"], faces)
    first, second = (frame for _, frame in clip.frames(lambda _: True))
    assert np.array_equal(first, second)


def test_the_table_counts_the_decisions_of_predict(cli, runs, corpus, model):
    ckpt = ("--ckpt_path", runs[model] / "model.ckpt")
    found = json.loads(cli("robustness", *ckpt, "--most", 1, "--json").out)
    assert list(found["decisions"]) == [UNSPOILED, *SPOILINGS] and found["simulated"]
    rows = read_scores(runs[model] / "scores-test.csv").rows
    for label, counts in found["decisions"][UNSPOILED].items():
        first = next(row for row in rows if row["is_bonafide"] == (label == "live"))
        (row,) = cli("predict", *ckpt, corpus / "msu_mfsd" / first["test_label"]).rows
        assert counts[row["decision"]] == sum(counts.values()) == 1
    for name in ("Brightness × 0.1", "Distant: face 32 px high"):
        assert all(c["unsure"] + c["no_face"] == 1 for c in found["decisions"][name].values())


def test_an_exported_model_gives_the_same_table(cli, runs, corpus, tmp_path):
    checkpoint = runs["linear_probe"] / "model.ckpt"
    cli("export", "--ckpt_path", checkpoint, "--out", tmp_path / "model.onnx")
    options = ("--most", 1, "--data.target", corpus / "msu_mfsd")
    files = (checkpoint, tmp_path / "model.onnx")
    first, second = (cli("robustness", "--ckpt_path", file, *options).out for file in files)
    assert first == second
    assert "Attacks accepted" in first and "Simulated data" in first


def test_training_videos_are_refused(cli, runs):
    ckpt = ("--ckpt_path", runs["linear_probe"] / "model.ckpt")
    assert "also training" in cli("robustness", *ckpt, "--data.target", "C", fails=True).err
