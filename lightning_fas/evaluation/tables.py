"""Tables of text, as Markdown or LaTeX, and that of the rates for each value of a column.

Cells stay text in both forms.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from data_modules.catalog.records import LABELS
from data_modules.errors import InputError
from data_modules.storage.csv_files import column_key
from lightning_fas.evaluation.metrics import Scores, counts, rates
from lightning_fas.evaluation.score_files import ScoreFile
from lightning_fas.evaluation.summary import percent

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"±": r"$\pm$", "–": "--", "−": "$-$", "*": "{*}", "`": r"\textasciigrave{}"},
}
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)")
# An underscore inside a word is no emphasis, nor are brackets a link without a parenthesis.
_MARKDOWN = re.compile(r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    labels: int = 1
    """How many columns, from the left, hold names and not numbers."""

    def markdown(self) -> str:
        lines = [[_markdown(cell) for cell in line] for line in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
        rule = ["-" * (w - 1) + ("-" if k < self.labels else ":") for k, w in enumerate(widths)]
        lines.insert(1, rule)
        aligned = (
            " | ".join(
                cell.ljust(width) if k < self.labels else cell.rjust(width)
                for k, (cell, width) in enumerate(zip(line, widths, strict=True))
            )
            for line in lines
        )
        table = "\n".join(f"| {line} |" for line in aligned)
        return "\n\n".join([table, *map(_markdown, self.notes)]) + "\n"

    def latex(self) -> str:
        """Needs the booktabs package."""
        header, *rows = (
            " & ".join(map(_latex, line)) + r" \\" for line in (self.header, *self.rows)
        )
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        lines = [r"\begin{table*}", r"\centering\small", rf"\begin{{tabular}}{{{columns}}}"]
        lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        lines += [rf"\caption{{{_latex(' '.join(self.notes))}}}", r"\end{table*}"]
        return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    parts = _LIGATURE.split(" ".join(text.split()))
    return "{}".join(part.translate(str.maketrans(_LATEX)) for part in parts)


def break_down(file: ScoreFile, column: str, threshold: float) -> dict[str, dict[str, Any]]:
    """Rates and counts by value. `column` is the name in the manifest or in the score file."""
    names = {column_key(name): name for name in file.columns}
    names = {"subject": "claimed_id", **names}
    key = column_key(column)
    if (name := names.get(f"manifest_{key}", names.get(key))) is None:
        raise InputError(f"The scores have no column '{column}', only {', '.join(file.columns)}.")
    values, groups = np.unique(file.column(name), return_inverse=True)
    members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
    whole, types = file.scores, file.column("attack_type")
    parts = (Scores(whole.values[m], whole.is_live[m], types[m]) for m in members)
    return {
        str(value): rates(part, threshold) | counts(part)
        for value, part in zip(values, parts, strict=True)
    }


def breakdown_table(column: str, groups: dict[str, dict[str, Any]]) -> Table:
    shown = ("bpcer", "apcer", "hter", "auc", "bpnrr", "apnrr")
    rows = [
        [
            value or "(empty)",
            *(str(figures[f"scored_{label}"] + figures[f"unscored_{label}"]) for label in LABELS),
            *(percent(figures[key]) for key in shown),
        ]
        for value, figures in groups.items()
    ]
    return Table([column, "Live", "Attacks", *map(str.upper, shown)], rows)
