"""t-SNE maps of the embeddings that a run kept, by class and by domain."""

from collections.abc import Mapping
from dataclasses import dataclass
from zipfile import BadZipFile

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from data_modules.catalog.records import TEST
from data_modules.errors import InputError
from lightning_fas.reporting.figures import style
from lightning_fas.runs.folder import EMBEDDINGS
from lightning_fas.runs.saved import SavedRun

FEWEST_VIDEOS = 5


@dataclass(frozen=True)
class Map:
    points: np.ndarray
    """(videos, 2)"""
    is_live: np.ndarray
    datasets: np.ndarray
    is_target: np.ndarray


def embedding_map(run: SavedRun) -> Map | None:
    """Dev and target videos in one map; None without enough distinct, finite embeddings."""
    parts = [part for split in run.files if (part := _read(run, split))]
    if not parts:
        return None
    embedding, *facts = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not np.isfinite(embedding).all() or len(np.unique(embedding, axis=0)) < FEWEST_VIDEOS:
        return None
    return Map(_project(embedding), *facts)


def _read(run: SavedRun, split: str) -> list[np.ndarray]:
    path = run.folder / EMBEDDINGS[split]
    if not path.exists():
        return []
    try:
        with np.load(path) as stored:
            columns = [stored[name] for name in ("embedding", "is_live", "dataset")]
    except (BadZipFile, EOFError, KeyError, ValueError):
        raise InputError(f"{path} is damaged. Delete it to get a report without it.") from None
    return [*columns, np.full(len(columns[0]), split == TEST)]


def _project(embedding: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE  # Takes a second, which only a report with a map should pay.

    perplexity = np.clip(len(embedding) / 6, 2, 30)
    start = "pca" if embedding.shape[1] > 1 else "random"
    tsne = TSNE(perplexity=perplexity, max_iter=500, init=start, random_state=0)
    return tsne.fit_transform(embedding)


def tsne_figure(maps: Mapping[str, Map]) -> Figure:
    """Each map twice: by class on the left, and by dataset on the right."""
    columns = min(2, len(maps))
    height = 0.6 + (2.9 if columns == 1 else 1.8) * style.rows_for(len(maps), columns)
    figure = style.new_figure(style.PAGE, height)
    names = sorted({str(name) for each in maps.values() for name in each.datasets})
    left, right = figure.subfigures(1, 2, squeeze=False).flat
    sides = (style.add_panels(side, len(maps), columns) for side in (left, right))
    for title, by_class, by_domain in zip(maps, *sides, strict=True):
        each = maps[title]
        _draw(by_class, each, each.is_live, "Live", style.LIVE_COLOUR, "o")
        _draw(by_class, each, ~each.is_live, "Attack", style.ATTACK_COLOUR, "^")
        for number, name in enumerate(names):
            look = style.series(number + 2)  # The first two colours stand for the classes.
            _draw(by_domain, each, each.datasets == name, name, look["color"], look["marker"])
        for axes in (by_class, by_domain):
            axes.set(title=style.plain(title, 24), xticks=[], yticks=[])
            axes.spines[:].set(visible=True, color=style.GREY)
    # As tall as the other legend, so that the maps align.
    style.add_legend(left, 1 if len(names) > 2 else 2)
    style.add_legend(right, max(2, style.rows_for(len(names), 2)))
    for side, name in ((left, "class"), (right, "dataset")):
        side.supxlabel(f"t-SNE by {name} (filled: target, hollow: dev)")
    return figure


def _draw(axes: Axes, each: Map, members: np.ndarray, name: str, colour: str, marker: str) -> None:
    for chosen, fill in ((members & ~each.is_target, "none"), (members & each.is_target, colour)):
        if chosen.any():
            axes.plot(
                *each.points[chosen].T,
                linestyle="",
                marker=marker,
                markersize=4.5 if len(members) < 200 else 3,
                markeredgewidth=0.8,
                markerfacecolor=fill,
                color=colour,
                label=style.plain(name, 22),
            )
