import io
import shutil

import numpy as np
import pytest
from PIL import Image
from skimage import data

from data_modules.catalog.records import Record
from data_modules.errors import InputError
from lightning_fas.evaluation.score_files import read_scores, worst_mistakes
from lightning_fas.inference import Detector
from lightning_fas.modules import MultiBranch, StackedEnsemble
from lightning_fas.reporting import panels

TITLES = {
    "recommended": [panels.MISTAKES],
    "linear_probe": [panels.MISTAKES],
    "multi_branch": [panels.MISTAKES, panels.FREQUENCIES, panels.DEPTH],
    "ensemble": [panels.MISTAKES, panels.BLENDS],
}


def pictures(figure):
    return [np.asarray(axes.images[0].get_array()) for axes in figure.axes]


def headings(figure):
    return [axes.get_title() for axes in figure.axes if axes.get_title()]


def multi_branch(**settings):
    return MultiBranch(crop_size=96, backbone="test_resnet", smcl_weight=0, **settings)


@pytest.fixture
def face(tmp_path):
    Image.fromarray(data.astronaut()[:256, 100:356]).save(tmp_path / "face.png")
    return tmp_path / "face.png"


def test_a_run_shows_its_worst_mistakes_and_its_models_views(runs, corpus, model):
    figures = panels.run_panels(runs[model])
    assert list(figures) == TITLES[model]
    assert all("Simulated data." in figure.texts[1].get_text() for figure in figures.values())
    detector = Detector.load(runs[model] / "model.ckpt")
    rows = worst_mistakes(read_scores(runs[model] / "scores-test.csv"), detector.model.threshold)
    for row, axes in zip(rows, figures[panels.MISTAKES].axes, strict=True):
        caption = "".join(axes.get_xlabel().split())
        assert caption.startswith("live" if row["is_bonafide"] else "attack")
        assert caption.endswith(f"score{row['score']:.2f}msu_mfsd/{row['test_label']}")
    item = detector.extract(corpus / "msu_mfsd" / rows[0]["test_label"]).items[0]
    expected = item["first" if model == "ensemble" else "crop"] / 255
    assert np.allclose(pictures(figures[panels.MISTAKES])[0], expected)


def test_a_run_without_a_target_shows_its_dev_videos(runs, tmp_path):
    folder = shutil.copytree(runs["multi_branch"], tmp_path / "run")
    (folder / "scores-test.csv").unlink()
    figure = panels.run_panels(folder)[panels.FREQUENCIES]
    assert "From the dev set" in figure.texts[1].get_text()
    assert "casia_fasd" in figure.axes[0].get_xlabel()


def test_moved_data_is_named_with_its_remedy(runs, corpus, tmp_path):
    config = shutil.copytree(runs["ensemble"], tmp_path / "run") / "config.yaml"
    config.write_text(config.read_text().replace(str(corpus), str(tmp_path / "moved")))
    with pytest.raises(InputError, match=r"If they moved, correct data\.root"):
        panels.run_panels(config.parent)
    (tmp_path / "moved").symlink_to(corpus)
    assert list(panels.run_panels(config.parent)) == TITLES["ensemble"]


def test_only_the_views_that_a_model_has_are_drawn(face):
    [(title, figure)] = panels.view_panels(multi_branch(views=["low"]), {"": face}).items()
    assert (title, headings(figure)) == (panels.FREQUENCIES, ["Face crop", "Low frequencies"])
    crop, low = pictures(figure)
    assert low.mean() == pytest.approx(crop.mean(), abs=0.005)
    assert np.diff(low, axis=0).std() < 0.8 * np.diff(crop, axis=0).std()
    assert list(panels.view_panels(multi_branch(views=["depth"]), {"": face})) == [panels.DEPTH]


def test_a_live_face_has_a_depth_target_and_an_attack_a_flat_one(face):
    files = {"live": face, "attack": Record("own", face.parent, face.name, "attack")}
    _, generated, live, _, again, attack = pictures(panels.depth_panel(multi_branch(), files))
    assert np.array_equal(generated, again)
    assert live[16, 16, 0] > 0.7 and live[0, 0, 0] == 0
    assert not attack.any()


def test_a_manifests_box_replaces_detection(tmp_path):
    Image.fromarray(data.brick()).save(tmp_path / "wall.png")
    model = multi_branch(views=["rgb"], margin=0)
    boxed = Record("own", tmp_path, "wall.png", "live", boxes=((10, 20, 96, 96),))
    crop = pictures(panels.frequency_panel(model, {"": boxed}))[0]
    assert np.allclose(crop[..., 0], data.brick()[20:116, 10:106] / 255)
    with pytest.raises(InputError, match=r"No face was found in .*wall\.png"):
        panels.frequency_panel(model, {"": tmp_path / "wall.png"})


def test_stabilising_undoes_the_shake_that_blurs_the_plain_mean(tmp_path):
    frames = tuple(f"{k}.png" for k in range(4))
    for k, name in enumerate(frames):
        Image.fromarray(data.astronaut()[:256, 100 + 3 * k : 356 + 3 * k]).save(tmp_path / name)
    model = StackedEnsemble(
        [0.0, 1.0], ["gru", "lstm"], 128, matcher="flow", backbone="test_resnet"
    )
    figure = panels.blend_panel(model, {"": Record("own", tmp_path, "clip", "live", frames=frames)})
    assert headings(figure)[1:] == ["Plain mean", "Stabilised mean", "Blend, α = 0", "Blend, α = 1"]
    first, plain, stable, blend_0, blend_1 = (each[16:-16, 16:-16] for each in pictures(figure))
    assert np.abs(stable - first).mean() < 0.2 * np.abs(plain - first).mean()
    assert np.allclose(blend_0, first, atol=1e-6) and np.allclose(blend_1, stable, atol=1e-6)


@pytest.mark.parametrize("text", [r"$\nonsense^$", "undecodable \udcff"])
def test_any_name_is_drawn_as_text(face, text):
    figure = panels.mistakes_panel(multi_branch(views=["low"]), {text: face}, note=text)
    figure.savefig(io.BytesIO(), format="png")
    assert figure.axes[0].get_xlabel() == text.replace("\udcff", r"\udcff")
