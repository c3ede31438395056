"""A table's cells stay text in Markdown and in LaTeX."""

import pytest

from lightning_fas.evaluation.tables import Table


@pytest.mark.parametrize(
    ("text", "markdown", "latex"),
    [
        ("a|b & c", r"a\|b & c", r"a\textbar{}b \& c"),
        ("&lt; O&C→M", r"\&lt; O&C→M", r"\&lt; O\&C$\rightarrow$M"),
        ("<b>*x*", r"\<b\>\*x\*", r"\textless{}b\textgreater{}{*}x{*}"),
        ("![a](b)", r"![a]\(b)", "!{[}a{]}(b)"),
        (r"\input{a} 5%", r"\\input{a} 5%", r"\textbackslash{}input\{a\} 5\%"),
        ("_a_b $1 #2", r"\_a_b \$1 #2", r"\_a\_b \$1 \#2"),
        ("a--b `c''", r"a--b \`c''", r"a-{}-b \textasciigrave{}c'{}'"),
        ("two\nlines", "two lines", "two lines"),
        ("-1.5", "-1.5", "-1.5"),
    ],
)
def test_a_cell_stays_text(text, markdown, latex):
    table = Table(["a"], [[text]])
    assert table.markdown().splitlines()[-1] == f"| {markdown} |"
    assert rf"{latex} \\" in table.latex().splitlines()
