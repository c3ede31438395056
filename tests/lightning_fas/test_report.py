import base64
import json
import math
import shutil
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from statistics import NormalDist
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

from data_modules.cache.store import Video
from data_modules.catalog.records import Record
from data_modules.loading.subsets import balanced_sample
from lightning_fas.evaluation.intervals import intervals
from lightning_fas.evaluation.metrics import summarise
from lightning_fas.evaluation.score_files import ScoreFile, read_scores, worst_mistakes
from lightning_fas.evaluation.summary import SIMULATED_NOTICE, percent, to_json
from lightning_fas.modules import MultiBranch
from lightning_fas.reporting import pages as grid_page
from lightning_fas.reporting import report
from lightning_fas.reporting.figures.scores import MARKER_KEY
from lightning_fas.reporting.report import FACES_NOTICE, run_figures, write_report
from lightning_fas.runs.folder import RunFolder
from lightning_fas.runs.saved import current_figures
from lightning_fas.training.results import EmbeddingSample

TAG = "<img src=x onerror=alert(1)>"


class Report(HTMLParser):
    """A folder's report.html as a browser would take it apart."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = "|".join(self.texts)
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        self.svgs = [base64.b64decode(source.partition(",")[2]).decode() for source in sources]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())


def score_rows(live, attacks, attack_type="print"):
    rows = [(True, "", score) for score in live] + [(False, attack_type, s) for s in attacks]
    keys = ("is_bonafide", "attack_type", "score")
    return [
        {"test_label": f"video-{number}", **dict(zip(keys, row, strict=True))}
        for number, row in enumerate(rows)
    ]


@pytest.fixture
def run_with(runs, tmp_path):
    """A run folder whose target got the given scores, at a threshold of zero."""

    def make(rows, place="run", **facts):
        folder = tmp_path / place
        skipped = shutil.ignore_patterns("stages", "wandb", "*.npz", "*.ckpt", "*.html")
        shutil.copytree(runs["multi_branch"], folder, ignore=skipped)
        file = ScoreFile(rows)
        file.write(folder / "scores-test.csv")
        figures = summarise(read_scores(folder / "scores-dev.csv").scores, file.scores, 0.0)
        result = RunFolder(folder).read("result.json") | figures | facts
        (folder / "result.json").write_text(to_json(result))
        return folder

    return make


@pytest.fixture
def known(run_with):
    return run_with(score_rows(live=[-1, 1, 2, 3], attacks=[-4, -3, -2, 0, 1.5]))


def test_fit_writes_a_report_that_loads_nothing_and_holds_no_picture(runs, model):
    page, result = Report(runs[model]), RunFolder(runs[model]).read("result.json")
    assert SIMULATED_NOTICE in page.texts and FACES_NOTICE not in page.texts
    assert f"HTER, at the model's threshold|{percent(result['hter'])}|" in page.text
    assert f"own threshold|{percent(result['target_eer'])}|" in page.text
    assert "casia_fasd|train+test|a fifth of the training subjects|yes" in page.text
    bases = [text for text in page.texts if text.endswith(" alone")]
    assert len(bases) == (3 if model == "ensemble" else 0)
    assert len(page.svgs) == {"multi_branch": 8, "linear_probe": 7}.get(model, 6)
    assert not any("<image" in svg for svg in page.svgs)
    links = [own[key] for _, own in page.tags for key in ("src", "href") if key in own]
    assert all(link.startswith(("data:", "#")) for link in links)
    policy = next(own["content"] for _, own in page.tags if "http-equiv" in own)
    assert policy.startswith("default-src 'none'")


def test_the_report_needs_neither_torch_nor_the_model_and_is_reproducible(runs, tmp_path):
    copy = tmp_path / "moved"
    shutil.copytree(runs["ensemble"], copy, ignore=shutil.ignore_patterns("*.*pt", "*.html"))
    code = (
        "import sys; from lightning_fas.cli import main; "
        "sys.exit(main(['report', sys.argv[1]]) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, copy], check=True, cwd=Path(__file__).parents[2])
    assert (copy / "report.html").read_bytes() == (runs["ensemble"] / "report.html").read_bytes()


def test_the_figures_show_the_scores(known):
    figures = run_figures(known)
    roc, det = (figures[name].axes[0].lines[0] for name in ("roc", "det"))
    assert np.trapezoid(*roc.get_xydata()[::-1].T[::-1]) == pytest.approx(100 * 100 * 17 / 20)
    assert roc.get_xydata()[roc.get_markevery()].tolist() == [[40, 75]]
    deviates = [NormalDist().inv_cdf(rate) for rate in (0.4, 0.25)]
    assert det.get_xydata()[det.get_markevery()][0] == pytest.approx(deviates)
    errors = figures["errors"].axes[0]
    assert [bar.get_width() for bar in errors.patches] == [25, 40]
    assert [text.get_text() for text in errors.texts] == ["1 of 4", "2 of 5"]
    shares, edges, _ = figures["scores"].axes[0].patches[1].get_data()
    assert (shares.sum(), shares[edges[:-1] >= 0].sum()) == (100, 40)


def test_a_roc_shows_its_corner_its_auc_and_what_its_marker_means(run_with, grid):
    shutil.rmtree(grid / "r")
    rows = score_rows(live=[-1.5, *[2] * 49], attacks=[*[1] * 9, *[-2] * 41])
    folder = run_with(rows, "r/good/seed-0")
    legend = [text.get_text() for text in run_figures(folder)["roc"].legends[0].texts]
    assert (legend[0], legend[-1]) == ("Target: msu_mfsd (AUC 99.64)", MARKER_KEY)
    axes = run_figures(grid)["roc"].axes[0]
    assert (max(axes.get_xticks()), min(axes.get_yticks())) == (20, 95)
    assert [text.get_text() for text in axes.get_legend().texts] == ["99.64"]


LOSSY = score_rows([1, *[math.nan] * 3], [-1, 2]) + score_rows([], [math.nan] * 2, "mask")


def test_the_figures_count_videos_without_a_score(run_with):
    folder = run_with(LOSSY)
    figures = run_figures(folder)
    assert figures["roc"].axes[0].lines[0].get_xydata().max(axis=0).tolist() == [50, 25]
    errors, histograms = figures["errors"].axes[0], figures["scores"].axes[0]
    assert [label.get_text() for label in errors.get_yticklabels()] == ["live", "mask", "print"]
    assert [text.get_text() for text in errors.texts] == ["3 of 4", "0 of 2", "1 of 2"]
    assert [patch.get_data().values.sum() for patch in histograms.patches] == [25, 50]
    assert histograms.get_xlabel() == "No score: 3 live, 2 attack"
    write_report(folder)
    text = Report(folder).text
    assert "|BPCER|75.00|" in text and "attacks without a score|50.00|" in text
    assert text.count("|live|none|") == 3 and "|attack|mask|none" not in text


def as_released(folder):
    """Give a run the result that release 0.1.0 wrote, whose rates are of scored videos alone."""
    result = RunFolder(folder).read("result.json")
    old = result.pop("scored_only") | {"threshold": result["threshold"], "bpcer_at_apcer_1": 0}
    new_keys = ("apnrr", "bpnrr", "apnrr_by_type", "videos_by_type")
    result, old = ({k: v for k, v in r.items() if k not in new_keys} for r in (result, old))
    result |= old | {"base_models": {"part": old}}
    (folder / "result.json").write_text(to_json(result))
    return result


def test_a_released_run_gets_todays_figures_at_its_own_threshold(run_with):
    folder = run_with(LOSSY)
    today, released = RunFolder(folder).read("result.json"), as_released(folder)
    current = current_figures(folder, released)
    part = current.pop("base_models")["part"]
    assert (released["bpcer"], current["bpcer"]) == (0, 0.75) and current == today
    assert (part["bpcer"], part["scored_only"]["bpcer"]) == (None, 0)
    write_report(folder)
    assert "|BPCER|75.00|–|" in Report(folder).text
    assert RunFolder(folder).read("result.json") == released


def test_a_released_base_model_keeps_the_figures_that_still_hold(known):
    part = current_figures(known, as_released(known))["base_models"]["part"]
    assert (part["bpcer"], part["bpnrr"], part["bpcer_at_apcer_1"]) == (0.25, 0, None)


def test_any_logged_prefix_gets_a_figure(run_with):
    history = [{"step": k, "dev/loss": 1, "train/loss": 1, "gate/a": k / 4} for k in (1, 2)]
    stages = {"training": {"history": history, "best_step": 1}}
    figures = run_figures(run_with(LOSSY, stages=stages))
    assert set(figures) == {"roc", "det", "scores", "errors", "training", "gate"}
    assert figures["gate"].axes[0].lines[0].get_xydata().tolist() == [[1, 0.25], [2, 0.5]]


def test_the_figures_show_each_stage_and_embedding(runs):
    figures = run_figures(runs["ensemble"])
    result = RunFolder(runs["ensemble"]).read("result.json")
    for axes, (name, stage) in zip(figures["training"].axes, result["stages"].items(), strict=True):
        assert axes.get_title() == name
        assert list(axes.lines[1].get_ydata()) == [e["dev/loss"] for e in stage["history"]]
    by_dataset = Counter()
    for line in figures["tsne"].subfigs[1].axes[0].lines:
        by_dataset[line.get_label()] += len(line.get_xdata())
    scored = result["scored_live"] + result["scored_attack"]
    assert by_dataset == {"casia_fasd": result["dev_videos"], "msu_mfsd": scored}


def test_worst_mistakes_are_limited_by_class_and_sorted():
    file = ScoreFile(score_rows(live=[-1, -5, -3, 0, math.nan], attacks=[0, 4, -2]))
    assert [row["score"] for row in worst_mistakes(file, 0, most=2)] == [-5, 4, -3, 0]


def test_the_sample_is_bounded_balanced_and_independent_of_order():
    sizes = {("a", "live"): 50, ("a", "attack"): 200, ("b", "live"): 3, ("b", "attack"): 90}
    videos = [
        Video(Record(dataset, Path(), f"{dataset}{label}{k}", label), count=1)
        for (dataset, label), size in sizes.items()
        for k in range(size)
    ]
    sample = balanced_sample(videos, 33)
    counts = Counter((video.record.dataset, video.record.label) for video in sample)
    assert [counts[key] for key in sizes] == [10, 10, 3, 10]
    assert sample == balanced_sample(videos[::-1], 33)


def test_the_sample_keeps_each_videos_first_window_without_its_padding(tmp_path):
    videos = [Video(Record("d", Path(), label, label), count=3) for label in ("live", "attack")]
    batch = {"video": [0, 0, 1], "position": [0, 1, 0], "length": [2, 1, 1]}
    batch = {name: torch.tensor(values) for name, values in batch.items()}
    embedding = torch.tensor([[1.0, 3.0], [9.0, 9.0], [5.0, 9.0]])[..., None]
    sample = EmbeddingSample(videos)
    sample.on_test_batch_end(None, None, {"embedding": embedding}, batch)
    sample.save(tmp_path / "kept.npz")
    with np.load(tmp_path / "kept.npz") as kept:
        rows = dict(zip(kept["path"], kept["embedding"].tolist(), strict=True))
    assert rows == {"live": [2], "attack": [5]}


def test_names_stay_text(run_with):
    rows = score_rows(live=[1, math.nan], attacks=[2], attack_type="$\\frac$ <b>\x01顔")
    rows[2]["test_label"] = TAG
    lost = {"split": "test", "dataset": "d", "path": TAG, "label": "live", "reason": "no_face"}
    folder = run_with(rows, target="$x^$", unusable=[lost])
    write_report(folder)
    page = Report(folder)
    assert f"{TAG}|attack|" in page.text and f"d/{TAG}|test|live|no_face" in page.text
    assert "and so not accepted: 1 live, 0 attack" in page.text
    assert not any("onerror" in attributes or tag == "b" for tag, attributes in page.tags)
    labels = {text for svg in page.svgs for text in ElementTree.fromstring(svg).itertext()}
    assert {"Target: $x^$", "Target: $x^$ (AUC 0.00)", "$\\frac$ <b> 顔"} <= labels


@pytest.mark.parametrize(("live", "attacks"), [([], [-1, 1]), ([0, 0], []), ([math.nan], [])])
def test_a_target_without_scores_of_both_classes(run_with, live, attacks):
    folder = run_with(score_rows(live, attacks))
    write_report(folder)
    text = Report(folder).text
    assert "Target: msu_mfsd has no ROC or DET curve" in text and "HTER" not in text
    assert "This run has no t-SNE" in text and "nan" not in text


def test_a_run_without_a_target_and_then_its_test(cli, fit_args, tmp_path):
    args = fit_args("multi_branch", tmp_path)
    at = args.index("--data.target")
    cli(*args[:at], *args[at + 2 :])
    assert "No target was scored" in Report(tmp_path).text
    model = ("--ckpt_path", tmp_path / "model.ckpt")
    cli("validate", *model)
    assert "No target was scored" in Report(tmp_path / "validate").text
    cli("test", *model, "--data.target", "M", "--run_dir", tmp_path)
    assert "tiny_multi_branch on msu_mfsd" in Report(tmp_path).texts
    kept = {path.name for path in tmp_path.glob("*.npz")}
    assert kept == {"embeddings-dev.npz", "embeddings-test.npz"}
    RunFolder(tmp_path).clear()
    assert not [*tmp_path.glob("*.npz"), *tmp_path.glob("*.html")]


def test_a_fault_in_drawing_loses_no_result(cli, runs, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("broken")

    def without_embedding(model, batch, batch_idx):
        return model.validation_step(batch, batch_idx) | {"embedding": None}

    args = ("test", "--ckpt_path", runs["multi_branch"] / "model.ckpt", "--run_dir", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(report, "write_report", fail)
        patch.setattr(MultiBranch, "test_step", without_embedding)
        done = cli(*args)
    assert "HTER" in done.out and "could not be drawn" in done.err and "no t-SNE" in done.err
    assert (tmp_path / "result.json").exists() and not (tmp_path / "report.html").exists()
    cli(*args)
    assert len(Report(tmp_path).svgs) == 8
    monkeypatch.setattr(report, "write_report", fail)
    assert "could not be drawn" not in cli(*args).err  # It is up to date, and not drawn again.


def test_pdfs_are_vectors_with_embedded_fonts(cli, known):
    assert cli("report", known, "--pdf").out == f"{known / 'report.html'}\n"
    pdfs = {path.stem: path.read_bytes() for path in (known / "report-figures").iterdir()}
    assert set(pdfs) == {"roc", "det", "scores", "errors", "training", "losses", "fusion"}
    assert all(b"/FontFile2" in pdf and b"/Subtype /Image" not in pdf for pdf in pdfs.values())


def test_faces_come_with_a_notice(cli, runs, tmp_path):
    folder = shutil.copytree(runs["ensemble"], tmp_path / "run")
    assert FACES_NOTICE in cli("report", folder, "--faces").err
    page = Report(folder)
    assert FACES_NOTICE in page.texts and any("<image" in svg for svg in page.svgs)


@pytest.fixture
def grid(run_with, tmp_path):
    """Two cells of one recipe; the second failed."""
    run_with(score_rows(live=[-1, 1], attacks=[-2, -3]), "r/good/seed-0")
    runs = [listed("r", "good"), listed("r", "bad") | {"error": TAG}]
    listing = {"runs": [run | {"group": ""} for run in runs], "baseline": None}
    (tmp_path / "runs.json").write_text(json.dumps(listing))
    return tmp_path


def listed(recipe, cell):
    folder = f"{recipe}/{cell}/seed-0"
    return {"recipe": recipe, "cell": cell, "seed": 0, "folder": folder, "error": ""}


def test_a_released_grid_is_tabled_again_and_stays_as_it_is(cli, run_with, tmp_path):
    runs = [listed(recipe, cell) for recipe in "ab" for cell in ("fold_1", "fold_2")]
    for run in runs:
        rows = LOSSY if run == runs[0] else score_rows([1], [-1])
        as_released(run_with(rows, run["folder"], scored_videos=run["folder"]))
    tables = [
        {"header": ["Recipe", "Cell"], "rows": [["a", "fold_1"], ["a", "fold"]]},
        {"header": ["Recipes", "Cell"], "rows": [["b − a", "fold_1"]]},
    ]
    (tmp_path / "runs.json").write_text(json.dumps({"runs": runs, "tables": tables}))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    cli("report", tmp_path)
    text = Report(tmp_path).text
    assert "|ACER|APNRR|BPNRR|" in text and "|a|fold_1|50.00|" in text
    assert "|50.00|75.00|62.50|50.00|75.00|" in text
    assert "|a|fold|25.00 ± 35.36|" in text and "|b − a|fold_1|-50.00|" in text
    assert "|b − a|fold|-25.00|" in text and "|fold_1|fold_2|Mean|Method|HTER|AUC|" in text
    assert any(tag == "strong" for tag, _ in Report(tmp_path).tags)
    assert list(run_figures(tmp_path)["overview"].axes[0].lines[1].get_xdata()) == [50]
    assert {path: path.read_bytes() for path in before} == before


def test_a_result_without_stages_has_no_training_figure(run_with, grid):
    shutil.rmtree(grid / "r")
    folder = run_with(LOSSY, "r/good/seed-0", stages={})
    assert set(run_figures(folder)) == {"roc", "det", "scores", "errors"}
    assert set(run_figures(grid)) == {"overview", "roc", "r-roc", "r-det", "r-scores", "r-errors"}


def test_the_overview_shows_the_intervals(run_with, grid):
    shutil.rmtree(grid / "r")
    rows = score_rows(live=[-1, *[1] * 9], attacks=[-2] * 10)
    rows = [row | {"claimed_id": str(number % 10)} for number, row in enumerate(rows)]
    run_with(rows, "r/good/seed-0")
    drawn = run_figures(grid)["overview"].axes[0].lines[0].get_xdata() / 100
    assert drawn == pytest.approx(intervals([(ScoreFile(rows), 0)])["hter"])


def test_a_grid_with_a_failed_cell(cli, grid):
    cli("report", grid)
    text = Report(grid).text
    assert "1 of 2 runs failed" in text and f"Seed 0 failed: {TAG}" in text
    assert "|r|good|25.00|" in text and "video-0|live|-1.000" in text
    good, bad = run_figures(grid)["overview"].axes
    assert [list(line.get_xdata()) for line in good.lines] == [[], [25], [], [0]]
    assert [each.get_text() for each in bad.texts] == ["failed"]
    cli("report", grid, "--picture", grid / "overview.png")
    picture = (grid / "overview.png").read_bytes()
    assert picture.startswith(b"\x89PNG") and len(picture) < 150_000


def test_a_large_grid_leaves_out_the_slow_figures(cli, grid, monkeypatch):
    monkeypatch.setattr(grid_page, "MOST_DETAILED", 1)
    assert set(run_figures(grid)) == {"overview", "roc", "r-roc", "r-det", "r-scores", "r-errors"}
    assert "Name one run's folder" in cli("report", grid, "--faces", fails=True).err


def test_a_grid_in_which_nothing_finished(cli, grid):
    shutil.rmtree(grid / "r")
    cli("report", grid)
    assert "r/good/seed-0 holds no result.json" in Report(grid).text


def test_mistakes_of_the_user_are_named(cli, known, tmp_path):
    assert "neither a run's result.json" in cli("report", tmp_path / "none", fails=True).err
    assert "a single run" in cli("report", known, "--picture", tmp_path / "a.png", fails=True).err
    (known / "embeddings-test.npz").write_bytes(b"cut short")
    assert "embeddings-test.npz is damaged" in cli("report", known, fails=True).err
