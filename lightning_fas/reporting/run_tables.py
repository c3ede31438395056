"""What a report says about a run in words and numbers."""

import math
from collections.abc import Mapping
from typing import Any

from data_modules.catalog.records import ATTACK, LIVE, TEST
from lightning_fas.evaluation.conventions import CAUTION, FIGURES
from lightning_fas.evaluation.intervals import MIN_SUBJECTS, intervals
from lightning_fas.evaluation.metrics import summarise
from lightning_fas.evaluation.score_files import worst_mistakes
from lightning_fas.evaluation.summary import (
    RATES,
    convention_titles,
    describe_new_camera,
    interval,
    is_missing,
    percent,
)
from lightning_fas.evaluation.tables import Table
from lightning_fas.protocols.rows import figure_text
from lightning_fas.runs.saved import SavedRun

MOST_UNSCORED, MOST_UNUSABLE = 8, 200


def figures_of(run: SavedRun) -> Mapping[str, Any]:
    """The result's figures; for a run without a target, those of its dev set."""
    if run.result["scored_videos"]:
        return run.result
    return summarise(run.scored.scores, run.scored.scores, run.threshold)


def rates_table(run: SavedRun, with_intervals: bool = True) -> Table:
    """A column for the model, and one for each of its base models, if it has any."""
    bases = run.result.get("base_models", {}) if run.result["scored_videos"] else {}
    models = [figures_of(run), *bases.values()]
    with_intervals = with_intervals and run.split == TEST
    bounds = intervals([(run.scored, run.threshold)]) if with_intervals else {}
    header = ["Percent", "Model", "95% interval", *(f"{name} alone" for name in bases)]
    rows = []
    for key, title in RATES.items():
        if not is_missing(models[0][key]):
            own, *others = (percent(model[key]) for model in models)
            rows.append([title, own, interval(*bounds[key]) if key in bounds else "", *others])
    own, *others = (f"{model['threshold']:.4f}" for model in models)
    rows.append(["Threshold (a logit)", own, "", *others])
    notes = [_counts(models[0])]
    if estimate := run.result.get("new_camera"):
        notes.append(describe_new_camera(estimate))
    if bounds:
        notes.append("Intervals are by bootstrap over subjects, with the threshold held fixed.")
    else:
        header, *rows = ([*line[:2], *line[3:]] for line in (header, *rows))
        if with_intervals:
            notes.append(f"Intervals need both classes and {MIN_SUBJECTS} named subjects.")
    return Table(header, rows, notes)


def observed_table(observed: Mapping[str, Any]) -> Table:
    rows = [
        [title, *(figure_text(observed[key], name) for name in FIGURES)]
        for key, title in convention_titles(observed).items()
    ]
    notes = [CAUTION, "± is the standard deviation over those validations."]
    return Table(["Percent", *FIGURES.values()], rows, notes)


def _counts(figures: Mapping[str, Any]) -> str:
    titles = {
        "scored": "Scored",
        "unscored": "Without a score, and so not accepted",
        "unsure": "Scored, but predict would answer unsure",
    }
    return " ".join(
        f"{title}: {figures[f'{state}_{LIVE}']} {LIVE}, {figures[f'{state}_{ATTACK}']} {ATTACK}."
        for state, title in titles.items()
        if f"{state}_{LIVE}" in figures
    )


def mistakes_table(run: SavedRun) -> Table:
    """Live videos without a score come last, so that they crowd out no other mistake."""
    unscored = [row for row in run.scored.rows if row["is_bonafide"] and math.isnan(row["score"])]
    rows = [
        [
            "/".join(filter(None, (row.get("dataset"), row.get("test_label")))),
            LIVE if row["is_bonafide"] else ATTACK,
            row.get("attack_type", ""),
            row.get("claimed_id", ""),
            *_score_cells(row["score"], run.threshold),
        ]
        for row in (*worst_mistakes(run.scored, run.threshold), *unscored[:MOST_UNSCORED])
    ]
    header = ["Worst mistakes", "Truth", "Attack type", "Subject", "Score", "Past threshold"]
    notes = [] if rows else [f"No {run.split} {run.noun} was decided wrongly."]
    return Table(header, rows, notes, labels=4)


def _score_cells(score: float, threshold: float) -> list[str]:
    return ["none", "–"] if math.isnan(score) else [f"{score:.3f}", f"{score - threshold:+.3f}"]


def unusable_table(run: SavedRun) -> Table:
    files = sorted(run.result["unusable"], key=lambda file: file["split"] != run.split)
    rows = [[f"{f['dataset']}/{f['path']}", f["split"], f["label"], f["reason"]] for f in files]
    notes = [] if rows else ["Every file could be used."]
    if len(rows) > MOST_UNUSABLE:
        notes.append(f"And {len(rows) - MOST_UNUSABLE} more: see unusable in result.json.")
    return Table(["Unusable files", "Split", "Truth", "Reason"], rows[:MOST_UNUSABLE], notes, 4)


def split_table(run: SavedRun) -> Table:
    result, rule = run.result, run.result["split"]
    rows = [
        [name, own["train"], own["dev"], "yes" if own["subject_disjoint"] else "no"]
        for name, own in rule["sources"].items()
    ]
    notes = [
        f"{result['train_videos']} training and {result['dev_videos']} dev files; "
        f"split seed {rule['seed']}."
    ]
    if run.split == TEST:
        notes.append(f"The test set is this part of {result['target']}: {rule['test']}.")
    if copies := result.get("test_copies_of_training"):
        notes.append(f"{copies} test {run.noun}s are copies of training {run.noun}s.")
    return Table(["Source", "Trained on", "Dev set", "Subject-disjoint"], rows, notes, labels=4)


def provenance_note(run: SavedRun) -> str:
    result = run.result
    versions = ", ".join(f"{name} {version}" for name, version in result["versions"].items())
    commit = f"; commit {result['git_commit'][:12]}" if result["git_commit"] else ""
    return f"Model {result['model_id']}; world size {result['world_size']}; {versions}{commit}."
