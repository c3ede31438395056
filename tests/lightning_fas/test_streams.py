"""A decision for each frame. The model here calls a face live if it is redder than it is blue."""

import itertools
import json
import os
import threading
import weakref

import av
import cv2
import numpy as np
import pytest

from data_modules.errors import InputError
from data_modules.media import live
from lightning_fas import Detector
from tests.data_modules.encoding import write_lossless
from tests.lightning_fas.small_models import ATTACK, LIVE, beside, ensemble, redness

EMPTY = np.full_like(LIVE, 128)


@pytest.fixture(scope="module", params=["checkpoint", "onnx"])
def detector(request, redness_file):
    return Detector.load(redness_file) if request.param == "onnx" else Detector(redness())


def decisions(detector, frames, **options):
    return [each.decision for each in detector.stream(frames, **options)]


def scored_frames(results):
    return sorted({face.frame for result in results for face in result.faces})


def test_a_moving_face_is_tracked_between_scores(detector):
    results = list(detector.stream(np.roll(LIVE, 2 * k, axis=1) for k in range(25)))
    assert all(results) and [each.frame for each in results] == list(range(25))
    assert scored_frames(results) == [0, 10, 20]
    assert results[9].box[0] - results[0].box[0] == pytest.approx(18, abs=3)
    assert results[0] == detector(LIVE)
    assert scored_frames(detector.stream([LIVE] * 3, every=1)) == [0, 1, 2]


@pytest.mark.parametrize("after", [1, 2, 10, 11])
def test_a_swap_never_inherits_live(detector, after):
    results = list(detector.stream([LIVE] * after + [ATTACK] * 3))
    assert all(results[:after]) and not any(results[after:])
    assert results[-1].score == pytest.approx(detector(ATTACK).score)


def test_earlier_scores_never_lift_a_face_over_the_threshold():
    detector, faded = Detector(redness()), (LIVE * (0.98, 1, 1)).astype(np.uint8)
    detector.model.threshold = detector(faded).score + 0.01
    assert decisions(detector, [LIVE] * 6 + [faded], every=2) == ["live"] * 6 + ["attack"]


def test_a_lost_face_starts_afresh(detector):
    frames = [ATTACK] * 3 + [EMPTY] * 2 + [LIVE] * 2 + [b"broken", LIVE]
    expected = ["attack"] * 3 + ["no_face"] * 2 + ["live"] * 2 + ["unreadable", "live"]
    assert decisions(detector, frames) == expected


def test_a_further_face_is_noticed_at_the_next_score(detector):
    frames = [beside(LIVE, EMPTY)] * 2 + [beside(LIVE, ATTACK)] * 3
    assert decisions(detector, frames, every=3)[3:] == ["unsure"] * 2


def test_a_picture_that_changes_all_the_time_costs_a_score_every_second_frame(detector):
    results = list(detector.stream([ATTACK, LIVE] * 3))
    assert [each.decision for each in results] == ["attack", "unsure"] * 3
    assert "hold still" in results[1].reason and scored_frames(results) == [0, 2, 4]


def test_an_endless_stream_is_read_lazily_and_keeps_no_frames(detector):
    given = []

    def camera():
        while True:
            given.append(weakref.ref(frame := LIVE.copy()))
            yield frame

    stream = detector.stream(camera(), every=2)
    *_, last = itertools.islice(stream, 24)
    assert len(given) == 24 and len(last.faces) == 8
    assert sum(frame() is not None for frame in given) == 1


def test_what_cannot_stream_is_refused_at_once(detector):
    with pytest.raises(InputError, match="whole clips"):
        Detector(ensemble()).stream([])
    with pytest.raises(InputError, match="predict --stream"):
        detector.stream("clip.mp4")
    with pytest.raises(InputError, match="at least 1"):
        detector.stream([], every=0)


FRAGMENTS = {"movflags": "frag_every_frame+empty_moov"}


@pytest.mark.parametrize(("name", "options"), [("a.ts", {}), ("a.mkv", {}), ("a.mp4", FRAGMENTS)])
def test_a_growing_video_is_followed_to_its_end(tmp_path, monkeypatch, name, options):
    with av.open(whole := tmp_path / f"whole-{name}", "w", options=options) as file:
        stream = file.add_stream(
            "libx264", 30, width=256, height=256, options={"qp": "10", "tune": "zerolatency"}
        )
        for k in range(40):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(LIVE, k * k, 1), "rgb24")))
        file.mux(stream.encode())
    content = whole.read_bytes()
    monkeypatch.setattr(live, "PATIENCE", 0.7)
    with (path := tmp_path / name).open("wb", buffering=0) as file:
        file.write(content[: len(content) // 2])
        frames = live.growing_frames(path)
        assert np.abs(next(frames).astype(int) - LIVE).mean() < 4
        (later := threading.Timer(0.2, file.write, [content[len(content) // 2 :]])).start()
        assert sum(1 for _ in frames) == 39
        later.join()


def test_predict_streams_a_video(cli, redness_file, tmp_path):
    video = write_lossless(tmp_path / "swap.mp4", [LIVE] * 3 + [ATTACK] * 2)
    stream = ("predict", "--ckpt_path", redness_file, "--stream")
    rows = cli(*stream, video).rows
    assert list(rows[0]) == ["frame", "score", "threshold", "decision", "reason"]
    assert [row["decision"] for row in rows] == ["live"] * 3 + ["attack"] * 2
    assert json.loads(cli(*stream, video, "--json").out.splitlines()[4])["frame"] == 4

    assert "one camera" in cli(*stream, video, video, fails=True).err
    assert "one camera" in cli(*stream, tmp_path / "absent.ts", fails=True).err
    video.write_bytes(video.read_bytes()[:2000])
    os.utime(video, (0, 0))
    assert "before it is finished" in cli(*stream, video, fails=True).err


def test_predict_streams_a_camera_and_fails_when_it_stops(cli, redness_file, tmp_path, monkeypatch):
    video, capture = write_lossless(tmp_path / "camera.mp4", [LIVE] * 2), cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: capture({2: str(video)}[number]))
    call = cli("predict", "--ckpt_path", redness_file, "--stream", 2, fails=True)
    assert [row["decision"] for row in call.rows] == ["live", "live"]
    assert "Camera 2 gives no picture" in call.err
