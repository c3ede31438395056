"""Detector in a host program, on a model in memory and on its exported file."""

import io
import itertools
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from data_modules.errors import InputError
from data_modules.numerics import full_precision
from lightning_fas import Detector
from tests.data_modules.encoding import write_lossless
from tests.lightning_fas.small_models import ATTACK, LIVE, beside, redness

LOAD = """
import os, sys
import torch
from lightning_fas import Detector
from tests.lightning_fas.small_models import LIVE, Own, small_cnn
def load():
    return Detector.load(sys.argv[1]) if sys.argv[1:] else Detector(Own(small_cnn()))
"""


@pytest.fixture(scope="module", params=["checkpoint", "onnx"])
def file(request, redness_file):
    return [redness_file] if request.param == "onnx" else []


@pytest.fixture(scope="module")
def detector(file):
    return Detector.load(*file) if file else Detector(redness())


def encoded(picture, kind="PNG", **options):
    Image.fromarray(picture).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def test_a_result_is_true_only_for_live(detector):
    results = [detector(each) for each in (LIVE, ATTACK, LIVE // 7, LIVE * 0, b"")]
    assert [each.decision for each in results] == [
        *("live", "attack", "unsure", "no_face", "unreadable")
    ]
    assert [bool(each) for each in results] == [True, False, False, False, False]


def test_bytes_and_pillow_images_score_as_their_files_do(detector, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = encoded(np.rot90(LIVE), exif=exif)
    forms = [
        *(kind(encoded(LIVE)) for kind in (bytes, bytearray, memoryview)),
        Image.fromarray(LIVE).convert("RGBA"),
        turned,
        Image.open(io.BytesIO(turned)),
        [Image.fromarray(LIVE)],
    ]
    assert [detector(each) for each in forms] == [detector(LIVE)] * len(forms)
    video = write_lossless(tmp_path / "clip.mp4", [LIVE] * 3)
    assert detector(video.read_bytes()) == detector(video) and len(detector(video).faces) == 3


def test_a_broken_upload_is_unreadable(detector, tmp_path):
    photo = encoded(LIVE, "JPEG")[:4000]
    video = write_lossless(tmp_path / "clip.mp4", [LIVE] * 3).read_bytes()[:-900]
    for upload in (photo, Image.open(io.BytesIO(photo)), video):
        result = detector(upload)
        assert result.decision == "unreadable" and "truncated" in result.reason


@pytest.mark.parametrize(
    "wrong", [None, 3, [], {"a": 1}.values(), LIVE[..., 0], LIVE[:0]], ids=type
)
def test_what_is_no_picture_is_refused(detector, wrong):
    with pytest.raises(InputError, match="uint8 RGB"):
        detector(wrong)


def test_an_endless_generator_is_refused_with_a_pointer_to_stream(detector):
    frames = (LIVE for _ in itertools.count())
    with pytest.raises(InputError, match=r"detector\.stream"):
        detector(frames)


def test_a_callers_box_is_judged_in_place_of_the_detected_face(detector):
    pair = beside(LIVE, ATTACK)
    large, small = detector(pair).faces
    for face, decision in ((large, "live"), (small, "attack")):
        result = detector(pair, box=np.array(face.box))
        assert (result.decision, result.box, len(result.faces)) == (decision, face.box, 1)
        assert result.score == pytest.approx(face.score, abs=1e-4)
    assert "outside" in detector(pair, box=(900, 0, 80, 80)).reason
    assert not detector(pair, box=(900, 0, 80, 80))
    for wrong in ((0, 0, 0, 9), (0, 0, 9), (np.nan, 0, 9, 9), (0, 0, np.inf, 9), "box", ()):
        with pytest.raises(InputError, match="x, y, width and height"):
            detector(pair, box=wrong)


def test_the_result_holds_each_scored_face_of_each_frame(detector):
    result = detector([beside(LIVE, ATTACK)] * 2)
    seen = [(face.person, face.frame, face.score > 0, face.box[0] > 256) for face in result.faces]
    assert seen == [(0, 0, 1, 0), (0, 1, 1, 0), (1, 0, 0, 1), (1, 1, 0, 1)]
    assert result.score == pytest.approx(np.mean([face.score for face in result.faces[:2]]))


def test_threads_get_the_same_answers_and_change_nothing(detector):
    uploads = [encoded(each) for each in (LIVE, ATTACK, beside(LIVE, ATTACK), LIVE * 0)]
    expected, filters = list(map(detector, uploads)), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector, uploads * 4)) == expected * 4
    assert warnings.filters == filters and torch.is_grad_enabled()


def test_the_hosts_precision_is_kept_whichever_thread_ends_first(request):
    flags = (torch.backends.cuda.matmul, torch.backends.cudnn.conv)
    request.addfinalizer(partial(setattr, flags[0], "fp32_precision", flags[0].fp32_precision))
    flags[0].fp32_precision = "tf32"
    inside, leave = threading.Event(), threading.Event()

    def score():
        with full_precision(torch.device("cuda")):
            inside.set()
            leave.wait()

    (first := threading.Thread(target=score, daemon=True)).start()
    assert inside.wait(10)
    with full_precision(torch.device("cuda")):
        leave.set()
        first.join()
        assert [each.fp32_precision for each in flags] == ["ieee", "ieee"]
    assert [each.fp32_precision for each in flags] == ["tf32", "tf32"]


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads /proc")
def test_a_forked_worker_answers_and_a_large_photos_memory_returns(file):
    code = f"""{LOAD}
import cv2, signal, time
def megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

detector = load()
first = detector(LIVE)
time.sleep(0.5)  # Idle threads go to sleep, which is when a fork harms them most.
if not os.fork():
    signal.alarm(30)
    sys.exit(abs(detector(LIVE).score - first.score) > 1e-4)
assert os.wait()[1] == 0

os.environ["OMP_NUM_THREADS"] = "1"  # Two would spin while other tests fill the cores.
torch.set_num_threads(1)
(detector := load())(LIVE)
before = megabytes()
assert detector(cv2.resize(LIVE[32:224], (8000, 6000))).box
assert megabytes() - before < 100, megabytes() - before
"""
    threads = os.environ | {"OMP_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", code, *file], capture_output=True, env=threads)
    assert done.returncode == 0, done.stderr.decode()
