import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from data_modules.errors import InputError
from data_modules.media.clips import open_clip
from lightning_fas import Detector
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.inference.annotation import COLOURS, SIDE
from tests.data_modules.encoding import damage_packet, write_lossless


def test_raw_files_get_the_scores_that_testing_gave(cli, runs, corpus, model):
    tested = {
        r["test_label"]: r["score"] for r in read_scores(runs[model] / "scores-test.csv").rows
    }
    names = list(tested)[::-5]
    files = [corpus / "msu_mfsd" / name for name in names]
    rows = cli("predict", "--ckpt_path", runs[model] / "model.ckpt", *files).rows
    assert [float(row["score"]) for row in rows] == pytest.approx(
        [tested[n] for n in names], abs=1e-5
    )
    assert len({row["score"] for row in rows}) > 1
    for row in rows:
        assert (row["decision"] == "live") == (float(row["score"]) >= float(row["threshold"]))


def test_every_file_in_a_folder_gets_one_row(cli, runs, corpus, model, tmp_path):
    Image.fromarray(data.astronaut()).save(tmp_path / "=face.png")
    Image.fromarray(data.brick()).save(tmp_path / "brick.jpg")
    Image.new("RGB", (8, 8)).save(tmp_path / "dot.png")
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    (tmp_path / "._broken.mp4").write_bytes(b"")
    shutil.copy(next(corpus.rglob("*.avi")), tmp_path / "CLIP.MP4")
    checkpoint = runs[model] / "model.ckpt"
    rows = cli("predict", "--ckpt_path", checkpoint, tmp_path).rows
    assert list(rows[0]) == ["path", "score", "threshold", "decision", "reason"]
    unscored = {r["path"].rpartition("/")[2]: r["decision"] for r in rows if not r["score"]}
    assert unscored == {"brick.jpg": "no_face", "dot.png": "no_face", "broken.mp4": "unreadable"}
    assert len(rows) == 5
    lines = cli("predict", "--ckpt_path", checkpoint, tmp_path, "--json").out.splitlines()
    assert [json.loads(line)["decision"] for line in lines] == [row["decision"] for row in rows]


def test_arrays_score_as_their_files_do(runs, corpus, model, tmp_path):
    detector = Detector.load(runs[model] / "model.ckpt")
    video = next(corpus.rglob("*.mov"))
    frames = [frame for _, frame in open_clip([video]).frames(lambda _: True)]
    Image.fromarray(frames[0]).save(tmp_path / "still.png")
    assert detector(frames) == detector(np.stack(frames)) == detector(video)
    assert detector(frames[0]) == detector(tmp_path / "still.png")
    with pytest.raises(InputError, match="uint8 RGB"):
        detector(frames[0] / 255)


def test_the_largest_face_is_named_and_boxed(cli, runs, model, tmp_path):
    pair = Image.new("RGB", (SIDE // 2, 256))
    face = Image.fromarray(data.astronaut()[:256, 100:356])
    pair.paste(face.resize((144, 144)), (0, 50))
    pair.paste(face, (144, 0))
    pair.save(tmp_path / "pair.png")
    checkpoint = runs[model] / "model.ckpt"
    call = cli("predict", "--ckpt_path", checkpoint, tmp_path, "--annotate", tmp_path)
    [row] = call.rows
    whole = model == "ensemble"
    assert row["reason"].endswith("scored the whole frame" if whole else "scored the largest")
    picture = np.array(Image.open(tmp_path / "pair.png.annotated.png"))
    rows, columns = (picture[:512] == COLOURS[row["decision"]]).all(axis=-1).nonzero()
    middle = [(side.min() + side.max()) / 4 for side in (columns, rows)]
    assert middle == pytest.approx([144 + 125, 120], abs=10)


def test_every_file_gets_a_picture_of_its_own(cli, runs, corpus, tmp_path):
    for folder in "abc":
        (tmp_path / folder).mkdir()
    shutil.copy(next(corpus.rglob("*.mov")), tmp_path / "a" / "x.mov")
    (tmp_path / "b" / "x.mov").write_bytes(b"not a video")
    Image.new("RGB", (2000, 1), "white").save(tmp_path / "c" / "X.MOV", "PNG")
    checkpoint, out = runs["multi_branch"] / "model.ckpt", tmp_path / "out"
    for _ in range(2):  # The second call finds the first one's pictures among its inputs.
        call = cli("predict", "--ckpt_path", checkpoint, tmp_path, "--annotate", out)
        assert [row["decision"] for row in call.rows][1:] == ["unreadable", "no_face"]
        assert call.err.count("simulated data") == 1
    pictures = {file.name.removesuffix(".annotated.png"): file for file in out.iterdir()}
    assert set(pictures) == {"x.mov", "x.mov-2", "X.MOV-3"}
    assert len({file.read_bytes() for file in pictures.values()}) == 3


def test_awkward_files_get_the_same_row_from_predict_and_test(cli, runs, model, tmp_path):
    face = data.astronaut()[20:220, 125:325]
    (live := tmp_path / "own" / "live").mkdir(parents=True)
    Image.fromarray(data.astronaut()[80:170, 180:270]).save(live / "tight.png")
    Image.fromarray(face).resize((8, 8)).save(live / "speck.png")
    small = np.asarray(Image.fromarray(face).resize((96, 96)))
    write_lossless(live / "glimpse.mp4", [small * (index in (71, 72)) for index in range(151)])
    damaged = write_lossless(live / "damaged.mp4", [np.roll(small, k // 4, 1) for k in range(30)])
    damage_packet(damaged, 12)

    ckpt = ("--ckpt_path", runs[model] / "model.ckpt")
    rows = {Path(row["path"]).stem: row for row in cli("predict", *ckpt, live).rows}
    assert rows.pop("speck")["decision"] == "no_face"
    assert "damaged; 29 of 30 frames could be decoded" in rows["damaged"]["reason"]
    cli("test", *ckpt, "--data.target", live.parent, "--run_dir", tmp_path / "run")
    scored = read_scores(tmp_path / "run" / "scores-test.csv").rows
    tested = {Path(row["test_label"]).stem: row for row in scored}
    for name, row in rows.items():
        assert float(row["score"]) == pytest.approx(tested[name]["score"], abs=1e-4)
        assert row["reason"] == tested[name]["reason"]
