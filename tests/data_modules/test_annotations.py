"""Shipped face boxes, from their files to the crops."""

import numpy as np
import pytest

from data_modules.catalog import Catalog
from data_modules.catalog.layouts import replay_attack
from data_modules.catalog.records import WHOLE_FRAME, RelativeBox, Track
from data_modules.faces import FaceCrops
from data_modules.faces import crops as faces
from data_modules.media.clips import Clip, clip_of
from data_modules.media.images import resize
from data_modules.media.products import extract

REPLAY = "train/real/client001_session01_webcam_authenticate_adverse_1"
MSU = "real/real_client002_android_SD_scene01"
SIW = "Train/live/003/003-1-1-1-1"
CELEBA = "train/7/live/1"
BOX, OUTSIDE, DETECTED = (10, 20, 30, 40), (900, 20, 30, 40), (1, 2, 20, 20)
FRAME = np.random.default_rng(0).integers(256, size=(80, 120, 3), dtype=np.uint8)


@pytest.fixture
def boxes(tmp_path):
    def read(video, file, text, annotations=True):
        for path, content in ((video, ""), (file, text)):
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(content.encode())
        (record,) = Catalog(annotations=annotations).open(str(tmp_path)).records
        return record.boxes

    return read


@pytest.fixture
def crop(monkeypatch):
    monkeypatch.setattr(faces.MTCNN, "__call__", lambda _, frame, thorough: [DETECTED])

    def items(boxes, length, frames=3, damaged=()):
        whole = clip_of([FRAME] * length).frames
        clip = Clip(length, lambda wanted: whole(lambda i: i not in damaged and wanted(i)), boxes)
        return extract(clip, [FaceCrops(size=32, frames=frames)])[0].items

    return items


def places(items):
    return {int(item["frame"]): tuple(item["box"]) for item in items}


@pytest.mark.parametrize(
    ("video", "file", "text", "box"),
    [
        ("1_1_01_1.avi", "1_1_01_1.txt", "0,0,0,0,0\n1,200,300,300,300\n", (142.5, 200, 215, 270)),
        (f"a/{REPLAY}.mov", f"b/face-locations/{REPLAY}.face", "0 0 0 0 0\n1 10 20 30 40", BOX),
        (f"{MSU}.mp4", f"{MSU}.face", "\ufeff1, 10, 20, 40, 60, 18.5, 30, 32.5, 30\r\n", BOX),
        (f"{SIW}.mov", f"{SIW}.face", "0 0 0 0\n10 20 40 60\n", BOX),
    ],
)
def test_each_format_gives_the_box_of_its_frame(boxes, video, file, text, box):
    assert boxes(video, file, text) == (None, box, None)
    assert boxes(video, file, text, annotations=False) == ()


def test_celeba_boxes_scale_to_the_picture(boxes, crop):
    track = boxes(f"{CELEBA}.jpg", f"{CELEBA}_BB.txt", "56 28 112 168 0.99\n")
    assert places(crop(track, 1)) == {0: (30, 10, 60, 60)}


@pytest.mark.parametrize(
    "text", ["", "0 0 0 0 0", "0 5 5 -30 40", "0 5 5 1 1", "0 5 5", "0 nan 5 30 40", "<html>"]
)
def test_a_file_without_a_usable_box_gives_none(boxes, text):
    assert boxes(f"{REPLAY}.mov", f"{REPLAY}.face", text) == ()


def test_what_will_be_detected_instead_is_said(cli, tmp_path):
    (tmp_path / "train_release/1").mkdir(parents=True)
    for path in ("train_release/1/1.avi", "1_1_01_1.avi", "1_1_01_2.avi"):
        (tmp_path / path).touch()
    (tmp_path / "1_1_01_1.txt").write_text("0,200,300,300,300")
    options = ["--data.root", tmp_path, "--data.annotations", "true"]
    assert "casia_fasd ships no annotations" in cli("index", "C", *options).err
    assert "1 of 2 videos have no usable .txt annotation" in cli("index", "O", *options).err
    (tmp_path / "1_1_01_1.txt").write_text("0,200,300,300,300", encoding="utf-16")
    assert "1 of 2 videos have no usable .txt annotation" in cli("index", "O", *options).err


def test_a_real_sparse_file_gives_only_annotated_frames(shared, crop):
    track = replay_attack.LAYOUT.annotations.read(shared / "listings/sparse_example.face")
    assert track[:3] == (None, None, (251, 214, 152, 152))
    shrunk = Track(box and tuple(side // 8 for side in box) for box in track)
    found = places(crop(shrunk, 100, frames=8))
    assert len(found) == 8
    assert all(box == shrunk[frame] for frame, box in found.items())


@pytest.mark.parametrize(
    ("annotated", "damaged", "frames"),
    [
        (dict.fromkeys(range(21), BOX), (), [0, 10, 20]),
        (dict.fromkeys(range(90), BOX), (), [0, 10, 20]),
        (dict.fromkeys(range(21), BOX), (10,), [0, 11, 20]),
        (dict.fromkeys([4, 5, 6, 7, 18], BOX), (), [4, 6, 18]),
        ({0: BOX}, (), [0]),
        ({2: OUTSIDE, 9: BOX}, (), [9]),
    ],
)
def test_crops_spread_over_the_annotated_frames(crop, annotated, damaged, frames):
    assert places(crop(Track.of(annotated), 21, damaged=damaged)) == dict.fromkeys(frames, BOX)


@pytest.mark.parametrize("annotated", [{30: BOX}, {2: OUTSIDE}, {5: BOX}])
def test_faces_are_detected_where_no_annotation_gives_a_crop(crop, annotated):
    found = places(crop(Track.of(annotated), 21, damaged=[5]))
    assert found == dict.fromkeys([0, 10, 20], DETECTED)


def test_a_manifests_frames_without_a_box_are_still_searched(crop):
    assert places(crop((BOX, None), 2)) == {0: BOX, 1: DETECTED}


def test_a_ready_crop_is_only_resized(crop):
    items = crop((WHOLE_FRAME,), 2)
    assert places(items) == dict.fromkeys([0, 1], (0, 0, 120, 80))
    assert np.array_equal(items[1]["crop"], resize(FRAME, 32, 32))


def test_a_relative_box_crops_like_its_pixels():
    relative, pixels = RelativeBox(0.25, 0.25, 0.25, 0.5), (30, 20, 30, 40)
    assert np.array_equal(
        *(faces.FaceCrops(32).item(0, FRAME, b)["crop"] for b in (relative, pixels))
    )
