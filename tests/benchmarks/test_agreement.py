"""Each fast path keeps the plain baseline's result. Nothing here is timed."""

import cv2
import pytest

from data_modules.media.clips import open_clip
from data_modules.media.products import extract
from lightning_fas import Detector
from lightning_fas.runs.model_file import load_model
from tests.benchmarks import agreement, plain_prediction
from tests.benchmarks.clips import write_clip

needs_freak = pytest.mark.skipif(
    not hasattr(getattr(cv2, "xfeatures2d", None), "FREAK_create"), reason="needs contrib"
)


@pytest.fixture(scope="module", params=[("mjpeg", (540, 960)), ("h264", (640, 480))], ids=str)
def clip(request, tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mov", *request.param, 6, seed=0)


def test_crops_overlap(clip):
    assert agreement.crop_overlaps(clip).min() > 0.75


@needs_freak
@pytest.mark.parametrize("matcher", ["flow", "freak"])
def test_blends_agree_and_would_not_without_stabilising(clip, matcher):
    difference = agreement.blend_difference(clip, matcher)
    assert difference < 2 and difference < agreement.blend_difference(clip, "none") / 2


@pytest.mark.parametrize("name", ["multi_branch", "recommended"])
def test_the_same_crops_get_the_same_score(clip, runs, name):
    plain = load_model(runs[name] / "model.ckpt").to(plain_prediction.DEVICE).eval()
    items = extract(open_clip([clip]), [plain.inputs.product])[0].items
    crops = [crop[..., ::-1] for item in items for crop in (item["crop"], *item.get("context", ()))]
    ours = Detector.load(runs[name] / "model.ckpt").item_scores(items).mean()
    assert ours == pytest.approx(plain_prediction.score_crops(plain, crops), abs=1e-4)


@needs_freak
def test_the_ensembles_score_agrees_from_the_raw_file(clip, runs):
    ours, plain = agreement.scores(clip, runs["ensemble"] / "model.ckpt")
    assert ours == pytest.approx(plain, abs=1e-2)
