"""What goes into the report of one run."""

from collections.abc import Collection, Iterator

from data_modules.catalog.records import DEV
from lightning_fas.evaluation.summary import RATES, is_missing, percent
from lightning_fas.reporting import run_tables
from lightning_fas.reporting.charts import face_charts, score_charts, tsne_charts
from lightning_fas.reporting.figures.history import Stages, terms, terms_figure, training_figure
from lightning_fas.reporting.figures.style import plain
from lightning_fas.reporting.page import Chart, Page, Section
from lightning_fas.runs.saved import SavedRun

DEV_NOTICE = (
    "No target was scored. These figures are of the dev set, which chose the weights and the "
    "threshold, so they flatter the model."
)


def run_page(run: SavedRun, faces: bool, trust: Collection[str]) -> Page:
    result, figures = run.result, run_tables.figures_of(run)
    stages = result["stages"]
    panels = {run.title(split): (file.scores, run.threshold) for split, file in run.files.items()}
    data = [run_tables.split_table(run), run_tables.unusable_table(run)]
    sections = [
        Section("Result", [run_tables.rates_table(run)]),
        Section("Scores", score_charts(panels, same_model=True)),
        Section("Mistakes", [run_tables.mistakes_table(run)]),
        *([Section("Faces", face_charts(run, trust))] if faces else []),
        Section("Embeddings", tsne_charts({"": run})),
        *([Section("Training", list(_training_charts(stages)))] if stages else []),
        Section("Data and versions", [*data, run_tables.provenance_note(run)]),
    ]
    on_dev = run.split == DEV
    shown = ("dev_eer", "auc") if on_dev else ("hter", "target_eer", "auc")
    return Page(
        title=f"{result['recipe']} on {'its dev set' if on_dev else result['target']}",
        subtitle=f"Trained on {', '.join(result['sources'])}, with seed {result['seed']}.",
        notices=[DEV_NOTICE] if on_dev else [],
        sections=sections,
        headline={
            RATES[k]: f"{percent(figures[k])} %" for k in shown if not is_missing(figures[k])
        },
    )


def _training_charts(stages: Stages) -> Iterator[Chart]:
    caption = "Loss by epoch. The weights with the least dev loss are kept."
    yield Chart("training", training_figure(stages), caption)
    for name, stage in stages.items():
        prefix = f"{name}-" if len(stages) > 1 else ""
        if len(terms(stage, "train/")) > 1:
            figure = terms_figure(stage, "train/", "Weighted loss", log=True)
            yield Chart(f"{prefix}losses", figure, "The terms of the training loss.")
        groups = {
            key.partition("/")[0] for epoch in stage["history"] for key in epoch if "/" in key
        }
        for group in sorted(groups - {"train", "dev"}):
            figure = terms_figure(stage, f"{group}/", plain(group.capitalize()))
            yield Chart(prefix + group, figure, f"The model's {group} values during training.")
