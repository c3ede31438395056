"""The papers' own figures, shown beside ours only for the real data and protocol."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from data_modules.catalog.layouts import BENCHMARKS


class Figure(NamedTuple):
    metric: str
    value: float
    threshold: str
    """Which data chose the threshold and the checkpoint."""
    source: str


# Sources, then target, by letter; values in percent.
_TABLES = [
    (
        ("multi_branch", "hter", "target", "Li and Sun 2024, Table 5"),
        {"CIO M": 10.21, "IMO C": 18.45, "CMO I": 15.92, "CIM O": 15.22},
    ),
    (
        ("multi_branch", "hter", "target", "Li and Sun 2024, Table 4"),
        {"C I": 9.9, "C M": 13.37, "C O": 24.08, "I C": 20.4, "I M": 17.5, "I O": 32.4}
        | {"M C": 30.1, "M I": 10, "M O": 21.95, "O C": 28, "O I": 25, "O M": 18.9},
    ),
    (
        ("multi_branch", "acer", "not stated", "Li and Sun 2024, Table 3"),
        {"oulu_1": 0.4, "oulu_2": 2.2, "oulu_3": 2.5, "oulu_4": 3.4},
    ),
    (
        ("ensemble", "hter", "source", "Muhammad et al., Table I"),
        {"CIO M": 4.81, "IMO C": 8.92, "CMO I": 38.11, "CIM O": 6.70},
    ),
    (
        ("ensemble", "hter", "source", "Muhammad et al., Table III"),
        {"IO M": 8.1, "IM C": 18.3, "IO C": 11.2, "MO I": 14.5, "CM O": 14.1},
    ),
]
_ABLATIONS = {
    "Li and Sun 2024, Table 1": {"rgb": 25.73, "low": 33.97, "high": 25.72, "low+high": 21.5}
    | {"rgb+low+high": 21.2, "depth": 16.69, "rgb+depth": 16.56, "low+depth": 15.98}
    | {"high+depth": 14.25, "all": 11.22, "all+smcl": 9.97},
    "Li and Sun 2024, Table 2": {"apm": 34.92, "apm_weighted": 32, "concatenation": 42}
    | {"sum": 16.86, "fixed_sum": 13.25, "bilinear": 12.21, "tff": 9.97},
}
# Table IV, for the targets M, C, I and O.
_ENSEMBLE_ABLATION = {
    "cnn": (23.70, 24.01, 39.44, 37.55),
    "lstm-0.5": (8.65, 8.94, 38.37, 10.60),
    "lstm-1": (17.96, 12.10, 38.74, 12.55),
    "lstm-1.5": (21.25, 11.79, 37.99, 8.44),
    "lstm-stack": (5.63, 9.65, 36.67, 5.35),
    "bilstm-0.5": (8.28, 18.03, 36.18, 25.85),
    "bilstm-1": (30.30, 19.88, 36.45, 33.60),
    "bilstm-1.5": (21.03, 18.89, 34.63, 32.93),
    "bilstm-stack": (3.95, 15.46, 33.12, 25.41),
    "gru-0.5": (9.34, 20.21, 39.18, 26.88),
    "gru-1": (21.07, 15.63, 39.30, 6.15),
    "gru-1.5": (17.18, 10.33, 38.75, 7.31),
    "gru-stack": (14.44, 14.72, 39.67, 8.16),
}
_TABLES += [
    (
        (f"ensemble/{variant}", "hter", "source", "Muhammad et al., Table IV"),
        dict(zip(("CIO M", "IMO C", "CMO I", "CIM O"), figures, strict=True)),
    )
    for variant, figures in _ENSEMBLE_ABLATION.items()
]
FIGURES = {
    (recipe, cell): Figure(metric, percent / 100, threshold, source)
    for (recipe, metric, threshold, source), cells in _TABLES
    for cell, percent in cells.items()
} | {
    (f"multi_branch/{variant}", "C I"): Figure("hter", percent / 100, "target", source)
    for source, variants in _ABLATIONS.items()
    for variant, percent in variants.items()
}
_LETTERS = {layout.name: layout.letter for layout in BENCHMARKS if layout.letter}


def published_figure(recipe: str, cell: str, result: Mapping[str, Any]) -> Figure | None:
    """`cell` is the name of the cell, or of its group of folds."""
    names = [*result["sources"], result["target"]]
    if not result["complete_benchmarks"] or not set(names) <= set(_LETTERS):
        return None
    if result["target"] in result["sources"]:
        return FIGURES.get((recipe, cell)) if set(names) == {"oulu_npu"} else None
    *sources, target = (_LETTERS[name] for name in names)
    key = f"{''.join(sorted(sources))} {target}"
    return FIGURES.get((recipe, key)) if result["split"]["test"] == "train+test" else None
