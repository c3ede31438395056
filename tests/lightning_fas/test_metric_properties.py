"""What must hold of the metrics for any scores, tried on seeded random ones with many ties."""

import json
from dataclasses import replace

import numpy as np
import pytest

from lightning_fas.evaluation.intervals import METRICS
from lightning_fas.evaluation.metrics import Scores, rates, summarise
from lightning_fas.evaluation.score_files import ScoreFile, read_scores


@pytest.fixture(params=range(25))
def chance(request):
    return np.random.default_rng(request.param)


def random_scores(chance):
    is_live = np.append([True, False], chance.random(chance.integers(60)) < chance.random())
    values = np.round(chance.normal(is_live * chance.uniform(-1, 3)), chance.integers(4))
    values[2:][chance.random(len(values) - 2) < 0.1] = np.nan
    types = np.where(is_live, "", chance.choice(["print", "replay", "mask"], len(values)))
    return Scores(values, is_live, types)


def take(scores, rows):
    return Scores(scores.values[rows], scores.is_live[rows], scores.attack_types[rows])


def figures(dev, test):
    return summarise(dev, test, dev.eer_threshold)


def test_rates_agree_with_counting_at_any_threshold(chance):
    scores = random_scores(chance)
    for threshold in chance.choice(scores.values[scores.scored], 5):
        accepted = scores.values >= threshold
        types = set(scores.attack_types) - {""}
        apcer = max(accepted[scores.attack_types == name].mean() for name in types)
        bpcer, far = 1 - accepted[scores.is_live].mean(), accepted[~scores.is_live].mean()
        found = rates(scores, threshold)
        expected = [apcer, bpcer, (apcer + bpcer) / 2, (far + bpcer) / 2]
        assert [found[key] for key in ("apcer", "bpcer", "acer", "hter")] == pytest.approx(expected)


def test_order_repetition_and_scale_change_no_rate(chance):
    dev, test = random_scores(chance), random_scores(chance)

    def changed(scores):
        rows = chance.permutation(np.tile(np.arange(len(scores.values)), 2))
        return take(replace(scores, values=scores.values * 1024), rows)

    before, after = figures(dev, test), figures(changed(dev), changed(test))
    assert after["threshold"] == pytest.approx(1024 * before["threshold"])
    for key in ("apcer_by_type", "apnrr_by_type", "dev_eer", *METRICS):
        assert after[key] == pytest.approx(before[key]), key


def test_auc_and_eer_depend_on_ranks_alone(chance):
    scores = random_scores(chance)
    bent = replace(scores, values=np.exp(scores.values))
    assert (bent.auc, bent.eer) == (scores.auc, scores.eer)
    kept = scores.scored_only
    assert replace(kept, values=-kept.values).auc == pytest.approx(1 - kept.auc)


def test_auc_is_the_area_under_the_roc_curve_continued_to_the_right(chance):
    scores = random_scores(chance)
    far, tpr = scores.far(scores.candidates[::-1]), 1 - scores.frr(scores.candidates[::-1])
    assert scores.auc == pytest.approx(np.trapezoid([*tpr, tpr[-1]], [*far, 1]))


def test_scored_only_is_what_the_scored_rows_give(chance):
    dev, test = random_scores(chance), random_scores(chance)
    found = figures(dev, test)["scored_only"]
    expected = figures(take(dev, dev.scored), take(test, test.scored))
    np.testing.assert_equal(found, {key: expected[key] for key in found})


def test_losing_a_live_score_improves_no_rate(chance):
    scores = random_scores(chance)
    lost = replace(scores, values=np.append(np.nan, scores.values[1:]))
    before, after = rates(scores, 0), rates(lost, 0)
    assert all(after[key] >= before[key] for key in ("hter", "bpcer", "acer"))
    assert after["auc"] <= before["auc"]


def test_a_stricter_apcer_never_rejects_fewer_live_videos(chance):
    dev = Scores(np.round(chance.normal(size=200), 1), np.arange(200) < 50)
    found = figures(dev, random_scores(chance))
    assert found["bpcer_at_apcer_10"] <= found["bpcer_at_apcer_5"] <= found["bpcer_at_apcer_1"]


def test_a_score_file_gives_the_same_figures_from_any_spreadsheet(chance, cli, tmp_path):
    scores, file = random_scores(chance), tmp_path / "scores.csv"
    rows = zip(scores.values.tolist(), scores.is_live.tolist(), scores.attack_types, strict=True)
    keys = ("score", "is_bonafide", "attack_type")
    ScoreFile([dict(zip(keys, row, strict=True)) for row in rows]).write(file)
    np.testing.assert_equal(read_scores(file).scores.values, scores.values)
    (dev := tmp_path / "dev.csv").write_text("is_bonafide,score\n1,0.12345\n0,-1\n")
    plain = json.loads(cli("evaluate", dev, file, "--json").out)
    text = file.read_text().replace(",", chance.choice([";", "\t"])).replace(".", ",")
    text = text.replace("nan", chance.choice(["", "NA", "#N/A"])).replace("True", "TRUE")
    text = text.replace("print", "Print", int(text.count("print") > 1))
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert json.loads(cli("evaluate", dev, file, "--json").out) == plain
