"""The parts of a report, and their rendering as one HTML file that loads nothing."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from lightning_fas.evaluation.tables import Table


@dataclass(frozen=True)
class Chart:
    name: str
    """Unique in its report. Names the PDF."""
    figure: Figure
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["str | Table | Chart | Section"]
    """Text is a paragraph, and a section within a section is folded away."""


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    notices: list[str]
    sections: list[Section]
    headline: Mapping[str, str] = field(default_factory=dict)
    """The few numbers to read first, by name."""

    @property
    def charts(self) -> list[Chart]:
        return list(_charts(self.sections))

    def html(self, fingerprint: str) -> str:
        environment = Environment(
            loader=PackageLoader(__package__, "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"svg_uri": _svg_uri, "kind": lambda block: type(block).__name__}
        template = environment.get_template("page.html.jinja")
        return template.render(page=self, fingerprint=fingerprint)


def _charts(blocks: Sequence[object]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Section):
            yield from _charts(block.blocks)
        elif isinstance(block, Chart):
            yield block


def _svg_uri(figure: Figure) -> str:
    """For an <img>, where an SVG can neither run a script nor clash with another's ids."""
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text.
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
