"""Tables of text, as Markdown or LaTeX, and that of the rates for each value of a column.

Cells stay text in both forms.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    **{"→": r"$\rightarrow$", "†": r"\dag{}"},
}
_FIT = (
    r"\resizebox*{!}{\ifdim\totalheight>.8\textheight.8\textheight\else\totalheight\fi}{%",
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
)
_MINUS = re.compile(r"(?<![^\s\[])-(?=\d)")
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)")
# An underscore inside a word is no emphasis, nor are brackets a link without a parenthesis.
# An ampersand is markup only where it starts an entity.
_MARKDOWN = re.compile(r"[\\`*|<>~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")
MOST_GROUPS = 6


class Best(str):
    """A cell that is set in bold."""


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    labels: int = 1
    """How many columns, from the left, hold names and not numbers."""
    title: str = ""
    groups: Sequence[str] = ()
    """Headings above the header, each over an equal share of the columns of numbers."""

    @property
    def span(self) -> int:
        """The number of columns under each of the `groups`."""
        return (len(self.header) - self.labels) // max(1, len(self.groups))

    @property
    def bands(self) -> list["Table"]:
        """The table in parts that fit across a page, to be set one under another."""
        if not (count := len(self.groups)):
            return [self]
        size = math.ceil(count / math.ceil(count / MOST_GROUPS))
        bands = []
        for first in range(0, count, size):
            start, stop = (self.labels + self.span * k for k in (first, first + size))
            header, *rows = (
                [*line[: self.labels], *line[start:stop]] for line in (self.header, *self.rows)
            )
            groups = self.groups[first : first + size]
            bands.append(replace(self, header=header, rows=rows, groups=groups))
        return bands

    def markdown(self) -> str:
        title = [_markdown(Best(self.title))] if self.title else []
        bands = [band._markdown_lines() for band in self.bands]
        return "\n\n".join([*title, *bands, *map(_markdown, self.notes)]) + "\n"

    def _markdown_lines(self) -> str:
        header = list(self.header)
        for number, group in enumerate(self.groups):  # Markdown has no cell that spans columns.
            place = self.labels + number * self.span
            header[place] = f"{group} {header[place]}"
        lines = [[_markdown(cell) for cell in line] for line in (header, *self.rows)]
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
        return "\n".join(f"| {line} |" for line in aligned)

    def latex(self) -> str:
        """Needs the packages booktabs and graphicx. It shrinks if the page is too small for it."""
        bands = self.bands
        columns = "l" * self.labels + "r" * (len(bands[0].header) - self.labels)
        caption = _latex(" ".join([self.title, *self.notes]))
        lines = [r"\begin{table*}", r"\centering\small\setlength{\tabcolsep}{4pt}"]
        lines += [rf"\caption{{{caption}}}\smallskip", *_FIT, rf"\begin{{tabular}}{{{columns}}}"]
        for number, band in enumerate(bands):
            lines += [r"\midrule[\heavyrulewidth]" if number else r"\toprule", *band._latex_lines()]
        lines += [r"\bottomrule", r"\end{tabular}}}", r"\end{table*}"]
        return "\n".join(lines) + "\n"

    def _latex_lines(self) -> list[str]:
        columns = [
            list(map(_latex, column)) if k < self.labels else _latex_numbers(*column)
            for k, column in enumerate(zip(self.header, *self.rows, strict=True))
        ]
        header, *rows = (" & ".join(line) + r" \\" for line in zip(*columns, strict=True))
        spans = [rf"\multicolumn{{{self.span}}}{{c}}{{{_latex(name)}}}" for name in self.groups]
        starts = range(self.labels + 1, len(self.header) + 1, self.span or 1)
        rules = "".join(rf"\cmidrule(lr){{{k}-{k + self.span - 1}}}" for k in starts)
        above = [" & ".join([""] * self.labels + spans) + r" \\", rules] if spans else []
        return [*above, header, r"\midrule", *rows]


def _markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))
    return f"**{escaped}**" if isinstance(text, Best) else escaped


def _latex(text: str) -> str:
    parts = _LIGATURE.split(" ".join(text.split()))
    return "{}".join(part.translate(str.maketrans(_LATEX)) for part in parts)


def _latex_numbers(heading: str, *cells: str) -> list[str]:
    """A column with true minus signs, and deviations in smaller type that keep figures aligned."""
    gap = r"\hphantom{\scriptsize$\pm$0.00}" if any(" ± " in cell for cell in cells) else ""
    column = [_latex(heading) + gap]
    for cell in cells:
        figure, _, deviation = map(_latex, _MINUS.sub("−", cell).partition(" ± "))
        figure = rf"\textbf{{{figure}}}" if isinstance(cell, Best) else figure
        column.append(figure + (rf"{{\scriptsize$\pm${deviation}}}" if deviation else gap))
    return column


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
