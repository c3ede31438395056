"""An audit, for people and for programs."""

from dataclasses import asdict
from typing import Any

from data_modules.catalog.records import LABELS
from lightning_fas.audit.census import Audit, Census
from lightning_fas.audit.findings import WARNING, findings
from lightning_fas.audit.shortcuts import MEASURES
from lightning_fas.evaluation.summary import percent
from lightning_fas.evaluation.tables import Table


def as_data(audit: Audit) -> dict[str, Any]:
    """Everything, with no list cut short."""
    return {
        "findings": list(map(asdict, findings(audit))),
        "datasets": list(map(asdict, audit.datasets)),
        "shared_subjects": list(map(asdict, audit.shared_subjects)),
        "duplicates": [
            {
                "between": copies.between,
                "identical": copies.identical,
                "files": [str(profile.record) for profile in copies.profiles],
            }
            for copies in audit.copies
        ],
    }


def as_text(audit: Audit) -> str:
    """Each dataset's tables, and last, where a terminal leaves the eye, the findings."""
    found = findings(audit)
    lines = [f"{finding.level.capitalize()}: {finding.message}" for finding in found]
    if not any(finding.level == WARNING for finding in found):
        lines.append("No leak or shortcut was found.")
    return "\n".join([*map(_section, audit.datasets), *lines])


def _section(census: Census) -> str:
    kind = " (simulated: it says nothing about the real dataset)" if census.simulated else ""
    parts = [f"{census.name}{kind}, subjects: {census.subjects or 'not named'}\n", _counts(census)]
    if census.shortcuts:
        parts.append(_shortcuts(census))
    return "\n".join(parts)


def _counts(census: Census) -> str:
    rows = [[split, *(str(counts[c]) for c in LABELS)] for split, counts in census.counts.items()]
    for title, files in (("no face", census.no_face), ("unreadable", census.unreadable)):
        rows.append([title, *(str(len(files[c])) for c in LABELS)])
    return Table(["Videos", *LABELS], rows).markdown()


def _shortcuts(census: Census) -> str:
    rows = [
        [
            f"{name.replace('_', ' ')} ({MEASURES[name].unit})",
            *(f"{float(f'{median:.3g}'):g}" for median in (each.live_median, each.attack_median)),
            percent(each.auc),
        ]
        for name, each in census.shortcuts.items()
    ]
    return Table(["Median", *LABELS, "AUC %"], rows).markdown()
