"""An audit's facts for people and for programs: warnings to act on, and notes to be aware of."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from data_modules.catalog.records import ATTACK, LABELS, LIVE
from lightning_fas.audit.census import MEASURES, Audit, Census, SharedSubjects
from lightning_fas.audit.duplicates import Copies
from lightning_fas.evaluation.summary import percent
from lightning_fas.evaluation.tables import Table

WARNING, NOTE = "warning", "note"
MAX_IMBALANCE = 10
MAX_NO_FACE_GAP = 0.1
EXAMPLES = 5

COPY_ADVICE = {
    "datasets": (WARNING, "in several datasets", "Do not train on one and test on the other."),
    "splits": (WARNING, "in several splits", "Keep each in one split."),
    "classes": (WARNING, "labelled both live and attack", "Check their labels."),
    "": (NOTE, "repeated within a split", "Give them one subject, so that they stay together."),
}


@dataclass(frozen=True)
class Finding:
    level: str
    kind: str
    message: str


def findings(audit: Audit) -> list[Finding]:
    """The warnings, then the notes."""
    found = [*_subjects(audit.shared_subjects), *_copies(audit.copies)]
    for census in audit.datasets:
        found += [*_shortcuts(census), *_balance(census), *_faces(census), *_unreadable(census)]
    return sorted(found, key=lambda finding: finding.level != WARNING)


def _subjects(overlaps: Sequence[SharedSubjects]) -> Iterator[Finding]:
    for shared in (shared for shared in overlaps if shared.certain):
        message = (
            f"{' and '.join(shared.places)} share subjects: {_some(shared.subjects)}. "
            "A model can pass by recognising them."
        )
        yield Finding(WARNING, "shared_subjects", message)
    if doubtful := [shared for shared in overlaps if not shared.certain]:
        places = list(dict.fromkeys(place for shared in doubtful for place in shared.places))
        names = list(dict.fromkeys(name for shared in doubtful for name in shared.subjects))
        message = (
            f"Subject numbers ({_some(names)}) recur among {_some(places)}. "
            "That matters only if they stand for the same people."
        )
        yield Finding(NOTE, "shared_subjects", message)


def _copies(groups: Sequence[Copies]) -> Iterator[Finding]:
    for between, (level, where, advice) in COPY_ADVICE.items():
        if chosen := [copies for copies in groups if copies.between == between]:
            identical = sum(copies.identical for copies in chosen)
            examples = "".join(f"\n  {_example(copies)}" for copies in chosen[:EXAMPLES])
            message = (
                f"Pictures {where}: {len(chosen)}, of which {identical} byte for byte. {advice}"
            )
            yield Finding(level, "duplicates", message + examples)


def _example(copies: Copies) -> str:
    """A file from each side, so that a long run of frames does not hide the stray copy."""
    records = [profile.record for profile in copies.profiles]
    sides = {(r.dataset, r.split, r.label): r for r in reversed(records)}
    shown = sorted(map(str, sides.values() if len(sides) > 1 else records[:2]))
    rest = f" and {len(records) - len(shown)} more" if len(records) > len(shown) else ""
    return (" = " if copies.identical else " ~ ").join(shown) + rest


def _shortcuts(census: Census) -> Iterator[Finding]:
    lines = [
        f"\n  {name.replace('_', ' ')}, AUC {percent(each.auc)}%: attacks "
        f"{MEASURES[name].more if each.attacks_higher else MEASURES[name].less}"
        for name, each in census.shortcuts.items()
        if each.strong
    ]
    if lines:
        message = (
            f"{census.name}: a model could score well without detecting attacks. "
            "Each of these alone separates the classes:"
        )
        yield Finding(WARNING, "shortcut", message + "".join(lines))


def _balance(census: Census) -> Iterator[Finding]:
    for split, counts in census.counts.items():
        few, many = sorted(LABELS, key=counts.__getitem__)
        where = f"{census.name} ({split})"
        if not counts[few]:
            yield Finding(WARNING, "balance", f"{where} has no {few} videos.")
        elif counts[many] > MAX_IMBALANCE * counts[few]:
            message = f"{where} has {counts[few]} {few} videos against {counts[many]} {many}."
            yield Finding(NOTE, "balance", message)


def _faces(census: Census) -> Iterator[Finding]:
    if paths := census.no_face[LIVE] + census.no_face[ATTACK]:
        live, attack = (len(census.no_face[c]) / max(1, census.total(c)) for c in LABELS)
        message = (
            f"{census.name}: no face was found in {live:.1%} of live videos and {attack:.1%} of "
            f"attacks, which a model of face crops will not score: {_some(paths)}."
        )
        yield Finding(WARNING if abs(live - attack) > MAX_NO_FACE_GAP else NOTE, "no_face", message)


def _unreadable(census: Census) -> Iterator[Finding]:
    if reasons := census.unreadable[LIVE] | census.unreadable[ATTACK]:
        files = [f"{path} ({reason})" for path, reason in reasons.items()]
        message = f"{census.name}: {len(files)} unreadable: {_some(files, most=20)}."
        yield Finding(WARNING, "unreadable", message)


def _some(names: Sequence[str], most: int = EXAMPLES) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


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
    """Each dataset's tables, and then the findings, which stay in view in a terminal."""
    found = findings(audit)
    lines = [f"{finding.level.capitalize()}: {finding.message}" for finding in found]
    if not any(finding.level == WARNING for finding in found):
        lines.append("No leak or shortcut was found.")
    return "\n".join([*map(_section, audit.datasets), *lines])


def _section(census: Census) -> str:
    kind = " (simulated: it says nothing about the real dataset)" if census.simulated else ""
    parts = [f"{census.name}{kind}, subjects: {census.subjects or 'not named'}\n", _counts(census)]
    if census.shortcuts:
        parts.append(_shortcut_table(census))
    return "\n".join(parts)


def _counts(census: Census) -> str:
    rows = [[split, *(str(counts[c]) for c in LABELS)] for split, counts in census.counts.items()]
    for title, files in (("no face", census.no_face), ("unreadable", census.unreadable)):
        rows.append([title, *(str(len(files[c])) for c in LABELS)])
    return Table(["Videos", *LABELS], rows).markdown()


def _shortcut_table(census: Census) -> str:
    rows = [
        [
            f"{name.replace('_', ' ')} ({MEASURES[name].unit})",
            *(f"{float(f'{median:.3g}'):g}" for median in (each.live_median, each.attack_median)),
            percent(each.auc),
        ]
        for name, each in census.shortcuts.items()
    ]
    return Table(["Median", *LABELS, "AUC %"], rows).markdown()
