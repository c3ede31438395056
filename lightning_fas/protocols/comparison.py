"""The table that papers print: a row for each method, the targets across, and the best in bold.

Each way to choose the weights and the threshold has a table of its own, so that no column mixes
figures that cannot be compared.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from lightning_fas import __version__
from lightning_fas.evaluation.conventions import CAUTION, CONVENTIONS
from lightning_fas.evaluation.summary import is_missing, percent
from lightning_fas.evaluation.tables import Best, Table
from lightning_fas.protocols.rows import (
    MEAN,
    NON_RESPONSE,
    Row,
    failure_notes,
    figure_text,
    grouped,
    short_run_notes,
    simulated_notes,
    summary_rows,
)

OVERALL = ""
"""The key of the column of means, which no cell can have as its name."""
CHOSEN = {
    "source": "chosen on the sources",
    "target": "chosen on the target",
    "not stated": "chosen in a way that is not stated",
}


@dataclass(frozen=True)
class Convention:
    title: str
    metrics: Mapping[str, str]
    """The heading of each figure under a target, by its key in a row."""
    notes: Sequence[str] = ()
    published: Sequence[str] = ()
    """Papers' figures stand here if one of these chose their threshold and checkpoint."""


FROM_SOURCES = Convention(
    "Weights and threshold chosen on the sources' dev data, in percent.",
    {"hter": "HTER", "auc": "AUC"},
    published=("source",),
)
ISO = replace(
    FROM_SOURCES,
    metrics={"apcer": "APCER", "bpcer": "BPCER", "acer": "ACER"},
    published=("source", "not stated"),
)
OULU_CELL = re.compile(r"oulu_\d(_\d)?")
"""OULU-NPU's own protocols are reported with ISO's rates."""
OWN_THRESHOLD = Convention(
    "Weights chosen on dev, but at the target's own equal-error threshold, in percent.",
    {"target_eer": "HTER", "auc": "AUC"},
)
BEST_EPOCH = Convention(
    f"{CONVENTIONS['best_epoch']}, in percent.",
    {"best_epoch_eer": "HTER", "best_epoch_auc": "AUC"},
    [CAUTION],
)
LAST_TEN = Convention(
    f"{CONVENTIONS['last_ten']} validations on the target, in percent.",
    {"last_ten_eer": "HTER", "last_ten_auc": "AUC"},
)


def comparison_tables(rows: Sequence[Row]) -> list[Table]:
    """From a grid's `cell_rows`. The first table is the one that the target had no say in."""
    first = ISO if all(OULU_CELL.fullmatch(row["cell"]) for row in rows) else FROM_SOURCES
    others = [OWN_THRESHOLD]
    if any(not is_missing(row.get("best_epoch_eer")) for row in rows):
        others += [BEST_EPOCH, replace(LAST_TEN, notes=[CAUTION, *short_run_notes(rows)])]
    like_papers = min(1, len(others) - 1)  # The best epoch, if it was observed.
    quoted = [each for each in ("target", "not stated") if each not in first.published]
    others[like_papers] = replace(others[like_papers], published=quoted)
    methods = {own[0]["recipe"]: _columns(own) for own in grouped(rows, lambda row: row["recipe"])}
    first = replace(first, notes=_remarks(rows))
    return [_table(methods, each, simulated_notes(rows)) for each in (first, *others)]


def _columns(rows: Sequence[Row]) -> dict[str, Row]:
    """One method's cells and their mean. Several groups of folds get one column each."""
    summaries = {row["cell"]: row for row in summary_rows(rows)}
    groups = grouped(rows, lambda row: row["group"])
    if len(groups) == 1:
        mean = summaries.get(rows[0]["group"] or MEAN, {})
        last = {OVERALL: mean | {"title": "Mean"}} if len(rows) > 1 else {}
        return {row["cell"]: row for row in rows} | last
    columns = {}
    for members in grouped(rows, lambda row: row["group"] or row["cell"]):
        name = members[0]["group"] or members[0]["cell"]
        folds = summaries.get(name, {"title": name, "status": "failed"})
        columns[name] = folds if len(members) > 1 else members[0]
    return columns


def _table(
    methods: Mapping[str, Mapping[str, Row]], convention: Convention, notices: Sequence[str]
) -> Table:
    titles = {name: row["title"] for own in methods.values() for name, row in own.items()}
    places = [(name, metric) for name in titles for metric in convention.metrics]
    figures = [_ranked([own.get(name, {}) for own in methods.values()], m) for name, m in places]
    lines: list[list[str]] = []
    papers: list[Row] = []
    for (method, own), cells in zip(methods.items(), zip(*figures, strict=True), strict=True):
        lines.append([method, *cells])
        quoted = {
            name: row
            for name, row in own.items()
            if row.get("published_threshold") in convention.published
        }
        if quoted:
            papers += quoted.values()
            texts = [_published(own, quoted, n, convention.metrics[m]) for n, m in places]
            lines.append([f"{method}, published", *texts])
    notes = [*notices, *convention.notes]
    if any(isinstance(cell, Best) for line in lines for cell in line):
        notes.append("The best of each column is bold.")
    notes += _deviation_notes([row for own in methods.values() for row in own.values()])
    for alike in grouped(papers, lambda row: row["published_threshold"]):
        sources = "; ".join(dict.fromkeys(row["published_source"] for row in alike))
        chosen = CHOSEN[alike[0]["published_threshold"]]
        notes.append(
            f"Published, and not ranked, with threshold and checkpoint {chosen}: {sources}."
        )
    header = ["Method", *(convention.metrics[metric] for _, metric in places)]
    return Table(header, lines, notes, title=convention.title, groups=list(titles.values()))


def _ranked(rows: Sequence[Row], metric: str) -> list[str]:
    """One column. Figures that are printed alike are equally good."""
    values = [row.get(metric) for row in rows]
    known = [value for value in values if value is not None and not is_missing(value)]
    best = percent((max if metric.endswith("auc") else min)(known)) if len(known) > 1 else None
    texts = [figure_text(row, metric) for row in rows]
    return [Best(t) if percent(v) == best else t for t, v in zip(texts, values, strict=True)]


def _published(own: Mapping[str, Row], quoted: Mapping[str, Row], name: str, heading: str) -> str:
    """A paper's figure in one column. Its mean needs a figure for every target."""

    def value(row: Row) -> float | None:
        figures = {row.get("published_metric"): row.get("published_value")}
        return (figures | {"auc": row.get("published_auc")}).get(heading.lower())

    names = [name] if name != OVERALL or name in quoted else [k for k in own if k != OVERALL]
    values = [v for each in names if (v := value(quoted.get(each, {}))) is not None]
    return percent(sum(values) / len(values) if len(values) == len(names) else None)


def _deviation_notes(shown: Sequence[Row]) -> list[str]:
    seeds = any(row.get("seeds", 1) > 1 for row in shown)
    notes = ["± is the standard deviation over seeds."] * seeds
    if folds := dict.fromkeys(row["title"] for row in shown if "folds" in row):
        notes.append(f"Under {', '.join(folds)}, ± is the standard deviation over the folds.")
    return notes


def _remarks(rows: Sequence[Row]) -> list[str]:
    notes = []
    if any(row.get(key) for row in rows for key in NON_RESPONSE):
        notes.append("Videos without a score count as not accepted.")
    if versions := {row.get("version", __version__) for row in rows} - {__version__}:
        notes.append(f"Some runs were made by release {', '.join(sorted(versions))}.")
    return [*notes, *failure_notes(rows)]
