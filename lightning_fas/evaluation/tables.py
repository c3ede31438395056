"""A table of text, as Markdown or LaTeX. Its cells stay text in both."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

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
