"""Face panels: a model's worst mistakes, and what its pipeline makes of a video."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import yaml
from matplotlib.figure import Figure

from data_modules.catalog.records import Record
from data_modules.datamodule import AntiSpoofingData, without_classes
from data_modules.errors import InputError, UnreadableError
from data_modules.media.clips import open_clip
from data_modules.media.products import Entry, Item, Product, extract
from data_modules.segments import Segments
from data_modules.transforms.synthesis import BlendViews
from data_modules.transforms.views import Batch, FrequencyViews
from lightning_fas.evaluation.score_files import ScoreFile, picture_of, read_scores, worst_mistakes
from lightning_fas.inference import Detector
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.probes import VIEW_TITLES, as_picture, view_picture
from lightning_fas.reporting.sheet import Tile, draw_sheet
from lightning_fas.runs.folder import CONFIG, DEV_SCORES, MODEL, TEST_SCORES
from lightning_fas.runs.model_file import load_model

Source = str | Path | Record
"""A file, or a dataset's record with its frames and face boxes."""
Files = Mapping[str, Source]
"""Sources by the caption to give them."""

MISTAKES, FREQUENCIES = "Worst mistakes", "Frequency views"
DEPTH, BLENDS = "Generated and target depth", "Plain, stabilised and blended frames"
MISTAKES_PER_ROW = 4


def run_panels(folder: Path, trust: Collection[str] = ()) -> dict[str, Figure]:
    """A run's panels by title, from its test videos or, without a target, its dev videos."""
    model = load_model(folder / MODEL, trust)
    name, split = (TEST_SCORES, "test") if (folder / TEST_SCORES).exists() else (DEV_SCORES, "dev")
    file = read_scores(folder / name)
    mistakes, examples = worst_mistakes(file, model.threshold), _one_of_each_kind(file)
    rows = [*mistakes, *examples]
    captioned = [
        (_caption(row, r), r) for row, r in zip(rows, _find_records(folder, rows), strict=True)
    ]
    wrong, files = dict(captioned[: len(mistakes)]), dict(captioned[len(mistakes) :])
    note = f"From the {split} set." + " Simulated data." * file.simulated
    return {MISTAKES: mistakes_panel(model, wrong, note), **view_panels(model, files, note)}


def view_panels(model: AntiSpoofingModule, files: Files, note: str = "") -> dict[str, Figure]:
    """Those of the frequency, depth and blend panels that `model` has the views for."""
    panels = {}
    if _frequency_views(model):
        panels[FREQUENCIES] = frequency_panel(model, files, note)
    if model.inputs.depth:
        panels[DEPTH] = depth_panel(model, files, note)
    if isinstance(model.inputs.views, BlendViews):
        panels[BLENDS] = blend_panel(model, files, note)
    return panels


def mistakes_panel(model: AntiSpoofingModule, files: Files, note: str = "") -> Figure:
    """The first crop or frame of each file, over its caption."""
    tiles = []
    for caption, source in files.items():
        [item] = _first_items(source, model.inputs.product)
        tiles.append(Tile(picture_of(item) / 255, caption))
    rows = [tiles[k : k + MISTAKES_PER_ROW] for k in range(0, len(tiles), MISTAKES_PER_ROW)]
    rule = f"Scores of {model.threshold:.2f} and above are accepted as live."
    return draw_sheet(
        MISTAKES, rows, [rule, note, "" if tiles else "No scored file was decided wrongly."]
    )


def frequency_panel(model: AntiSpoofingModule, files: Files, note: str = "") -> Figure:
    """Each file's first crop, and the views of it that `model` reads."""
    views = _frequency_views(model)
    rows = []
    for caption, source in files.items():
        batch = _batch(model, *_first_items(source, model.inputs.product))
        tiles = [Tile(view_picture(view, batch[view][0])) for view in views]
        rows.append([Tile(as_picture(batch["picture"][0]), caption), *tiles])
    key = "In the high frequencies, mid-grey is zero." * ("high" in views)
    headings = ["Face crop", *(VIEW_TITLES[view] for view in views)]
    return draw_sheet(FREQUENCIES, rows, [key, note], headings)


@torch.no_grad()
def depth_panel(model: AntiSpoofingModule, files: Files, note: str = "") -> Figure:
    """The depth that `model` generates, beside its target. A plain file is taken to be live."""
    if model.inputs.depth is None:
        raise InputError("This model has no depth view.")
    rows = []
    for caption, source in files.items():
        [item] = _first_items(source, model.inputs.product)
        batch = _batch(model, item)
        maps = model(batch).extras.get("generated_depth")
        generated = (
            Tile(None, "The model shows none.") if maps is None else Tile(as_picture(maps[0]))
        )
        target = Tile(as_picture(torch.zeros(1, 1, 1)), "an attack is flat")
        if not isinstance(source, Record) or source.is_live:
            [mesh] = model.inputs.depth.derive(Entry([item])).items
            target = Tile(as_picture(torch.from_numpy(mesh["depth"])), "from the face mesh")
            if not mesh["has_depth"]:
                target = Tile(None, "The face mesh found no face, so there is no target.")
        crop = Tile(as_picture(batch["picture"][0]), caption)
        rows.append([crop, generated, target])
    key = "Depth runs from 0 (black: far or flat) to 1 (white: near)."
    return draw_sheet(DEPTH, rows, [key, note], ["Face crop", "Generated", "Target"])


def blend_panel(model: AntiSpoofingModule, files: Files, note: str = "") -> Figure:
    """Each file's first segment: its plain mean (Eq. 3), stabilised mean (Eq. 2) and blends."""
    segments, views = model.inputs.product, model.inputs.views
    if not (isinstance(segments, Segments) and isinstance(views, BlendViews)):
        raise InputError("This model does not read blended segments.")
    means = {"Plain mean": replace(segments, matcher="none")}
    if segments.matcher != "none":
        means["Stabilised mean"] = segments
    rows = []
    for caption, source in files.items():
        items = _first_items(source, *means.values())
        blends = _batch(model, items[-1])["picture"].flatten(0, -5)[0]
        tiles = [Tile(item["mean"] / 255) for item in items] + [Tile(as_picture(b)) for b in blends]
        rows.append([Tile(items[0]["first"] / 255, caption), *tiles])
    headings = ["First frame", *means, *(f"Blend, α = {alpha:g}" for alpha in views.blend.alphas)]
    key = "A blend is α × mean + (1 − α) × first frame. The model reads only the blends."
    return draw_sheet(BLENDS, rows, [key, note], headings)


def _frequency_views(model: AntiSpoofingModule) -> list[str]:
    views = model.inputs.views
    names = views.names if isinstance(views, FrequencyViews) else ()
    return [view for view in ("rgb", "low", "high") if view in names]


def _first_items(source: Source, *products: Product) -> list[Item]:
    """The first crop or segment of each product, from one decoding pass."""
    place = (source.files, source.boxes) if isinstance(source, Record) else ([Path(source)], ())
    try:
        entries = extract(open_clip(*place), products)
    except UnreadableError as error:
        raise UnreadableError(f"Cannot read {source}: {error}.") from error
    if not entries[0].items:
        raise InputError(f"No face was found in {source}.")
    return [entry.items[0] for entry in entries]


def _batch(model: AntiSpoofingModule, item: Item) -> Batch:
    return next(Detector(model).batches([item]))


def _caption(row: Mapping[str, Any], record: Record) -> str:
    kind = record.label + f" ({record.attack_type})" * bool(record.attack_type)
    return f"{kind}, score {row['score']:.2f}\n{record}"


def _one_of_each_kind(file: ScoreFile, most: int = 4) -> list[dict[str, Any]]:
    """The first scored live video, and the first of each type of attack."""
    kinds: dict[tuple[bool, str], dict[str, Any]] = {}
    for row in file.rows:
        if not math.isnan(row["score"]):
            kinds.setdefault((not row["is_bonafide"], row["attack_type"]), row)
    return [kinds[kind] for kind in sorted(kinds)[:most]]


def _find_records(folder: Path, rows: Sequence[Mapping[str, Any]]) -> list[Record]:
    """The videos that rows of a score file name, in the datasets of the run's config.yaml."""
    config = folder / CONFIG
    data = AntiSpoofingData(**without_classes(yaml.safe_load(config.read_bytes())["data"]))
    problem = "The face panels need the run's videos, which are not where they were. If they moved"
    remedy = f"{problem}, correct data.root, data.sources and data.target in {config}."
    try:
        known = {(d.name, record.path): record for d in data.datasets for record in d.records}
    except InputError as error:
        raise InputError(f"{remedy}\n{error}") from error
    keys = [(row["dataset"], row["test_label"]) for row in rows]
    if missing := [key for key in keys if key not in known]:
        raise InputError(f"{remedy}\n{'/'.join(missing[0])} is missing.")
    return [known[key] for key in keys]
