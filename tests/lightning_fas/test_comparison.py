"""The table that papers print, and the mean of paired differences."""

import shutil
import subprocess
from pathlib import Path

import pytest

from lightning_fas.evaluation.conventions import CAUTION
from lightning_fas.evaluation.tables import Best
from lightning_fas.protocols.comparison import comparison_tables
from lightning_fas.protocols.rows import METRICS, cell_title, mean_differences
from lightning_fas.runs.saved import SavedCell, SavedGrid


def row(recipe, cell, hter, group="", **more):
    names = {"recipe": recipe, "cell": cell, "title": cell, "group": group, "status": "ok"}
    rates = dict.fromkeys(METRICS, hter) | {"auc": 1 - hter, "target_eer": hter / 2}
    return names | rates | more


def paper(value, threshold, **more):
    figure = {"metric": "hter", "value": value, "threshold": threshold, "source": "A paper", **more}
    return {f"published_{key}": value for key, value in figure.items()}


def bold(table):
    return [[k for k, cell in enumerate(line) if isinstance(cell, Best)] for line in table.rows]


@pytest.mark.parametrize(
    ("name", "sources", "target", "title"),
    [
        ("OCI_to_M", ["O", "C", "I"], "M", "O&C&I→M"),
        ("OCI_to_M", [], "", "O&C&I→M"),  # As release 0.1.0 listed it.
        ("M", ["O", "C", "I"], "M", "O&C&I→M"),
        ("CS+CelebA_to_W", ["cefa", "surf", "celeb"], "wmca", "C&S&CelebA→W"),
        ("NUAA+lab_to_shop", ["NUAA", "/data/lab"], "shop", "NUAA&lab→shop"),
        ("shop", ["lab", "office"], "shop", "shop"),
        ("oulu_1", ["O@1"], "O@1", "oulu_1"),
    ],
)
def test_a_cell_is_named_as_in_papers(name, sources, target, title):
    assert cell_title(SavedCell("r", name, "", sources, target)) == title


def test_methods_go_down_and_targets_across_with_the_best_in_bold():
    rows = [row("a", "x", 0.1), row("a", "y", 0.3), row("b", "x", 0.10001), row("b", "y", 0.2)]
    first, own = comparison_tables(rows)
    assert (first.groups, first.header) == (["x", "y", "Mean"], ["Method", *["HTER", "AUC"] * 3])
    assert first.rows[0] == ["a", "10.00", "90.00", "30.00", "70.00", "20.00", "80.00"]
    assert bold(first) == [[1, 2], [1, 2, 3, 4, 5, 6]]
    assert own.rows[0][1::2] == ["5.00", "15.00", "10.00"] and "target's own" in own.title
    assert "| **20.00** |" in first.markdown() and "x HTER |" in first.markdown()
    assert r"& \textbf{20.00} &" in first.latex() and r"\multicolumn{2}{c}{Mean}" in first.latex()
    assert bold(comparison_tables(rows[:2])[0]) == [[]]


def test_a_method_with_a_failed_cell_has_no_mean():
    failed = {"recipe": "a", "cell": "y", "title": "y", "group": "", "status": "failed: NaN"}
    table, _ = comparison_tables([row("a", "x", 0), failed, row("b", "x", 1), row("b", "y", 1)])
    assert table.rows[0] == ["a", "0.00", "100.00", "failed", "failed", "–", "–"]
    assert "a, y failed: NaN." in table.notes


def test_a_papers_figures_stand_beside_ours_of_the_same_kind():
    rows = [
        row("a", cell, 0.4, **paper(v, "target", auc=0.9)) for cell, v in [("x", 0), ("y", 0.1)]
    ]
    rows += [row("b", "x", 0.2, **paper(0.1, "source")), row("b", "y", 0.2)]
    first, own = comparison_tables(rows)
    assert first.rows[2] == ["b, published", "10.00", *"–" * 5] and len(first.rows) == 3
    quoted = ["a, published", "0.00", "90.00", "10.00", "90.00", "5.00", "90.00"]
    assert own.rows[1] == quoted and bold(own)[:2] == [[], []]
    assert own.notes[-1].endswith("chosen on the target: A paper.")

    observed = {"best_epoch_eer": 0.01, "best_epoch_auc": 1, "last_ten_eer": 0.3, "validations": 4}
    _, own, best, last = comparison_tables([each | observed for each in rows])
    assert len(own.rows) == len(last.rows) == 2 and best.rows[1] == quoted
    assert (best.rows[0][1], last.rows[0][1]) == ("1.00", "30.00")
    assert CAUTION in best.notes and "fewer than ten validations" in last.notes[1]


FOLDS = [row(f"m_{m}", f"t&{k}", k % 2 / 10, "set") for m in range(12) for k in range(14)]


def test_many_folds_are_set_in_bands_with_their_mean_and_deviation():
    table, _ = comparison_tables(FOLDS)
    assert [len(band.groups) for band in table.bands] == [5, 5, 5]
    assert table.bands[-1].rows[0][-4:] == ["10.00", "90.00", "5.00 ± 5.19", "95.00 ± 5.19"]
    assert table.markdown().count("| m_11 ") == 3


def test_oulus_protocols_get_isos_rates_and_a_column_for_each_group():
    folds = [row("a", f"oulu_3_{k}", k / 10, "oulu_3") for k in (1, 3)]
    table, _ = comparison_tables(
        [row("a", "oulu_1", 0.1, **paper(0.02, "source", metric="acer")), *folds]
    )
    assert table.groups == ["oulu_1", "oulu_3"] and table.header[1:4] == ["APCER", "BPCER", "ACER"]
    assert table.rows[0][-1] == "20.00 ± 14.14" and table.rows[1][1:4] == ["–", "–", "2.00"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_and_fits_its_page(tmp_path):
    rows = [*FOLDS, *(each | {"recipe": "#1 {50%} a→b"} for each in FOLDS[:14])]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "a.tex").write_text(start + comparison_tables(rows)[0].latex() + r"\end{document}")
    command = ["pdflatex", "-interaction=nonstopmode", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout


def test_a_mean_difference_needs_every_cell_and_its_interval_independent_targets():
    grid = SavedGrid(Path(), [SavedCell("a", name, "", [], name) for name in "xy"], "b", [])
    rows = [
        row("a", cell, value, baseline="b", target=cell, hter_high=value + half)
        for cell, value, half in [("x", 0.1, 0.06), ("y", -0.3, 0.08)]
    ]
    [mean] = mean_differences(rows, grid)
    assert [mean[f"hter{end}"] for end in ("_low", "", "_high")] == pytest.approx(
        [-0.15, -0.1, -0.05]
    )
    [shared] = mean_differences([each | {"target": "x"} for each in rows], grid)
    assert shared["hter"] == mean["hter"] and "hter_low" not in shared
    assert mean_differences(rows[:1], grid) == []
