"""One sheet that shows why a model took its decision on a file."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from data_modules.catalog.lookup import SIMULATED_MARKER
from data_modules.catalog.records import LIVE
from data_modules.errors import InputError
from data_modules.media.products import Item
from lightning_fas.inference.detector import SIMULATED_MODEL, Detector, Media
from lightning_fas.inference.onnx_file import OnnxModel
from lightning_fas.modules.probes import Probe, probes_of
from lightning_fas.reporting.explain import methods, tiles
from lightning_fas.reporting.explain.layers import NotApplicableError
from lightning_fas.reporting.sheet import Tile, draw_sheet

HEADINGS = ("Input", "Grad-CAM", "Occlusion", "Guided backprop", "LIME", "LIME, masked")


class NoFaceError(InputError):
    """There is no face, and so no decision to explain."""


def explain(detector: Detector, media: Media, seed: int = 0) -> Figure:
    """A row for each branch or alpha and a column for each method, on one crop or segment.

    That is the one that speaks most strongly for the decision. `seed` sets LIME's samples. Raises
    `UnreadableError` or `NoFaceError`.
    """
    if isinstance(model := detector.model, OnnxModel):
        raise InputError("An ONNX file has no gradients to explain with. Give its checkpoint.")
    entry = detector.extract(media)
    decided = detector.decide(entry)
    if decided.score is None:
        raise NoFaceError(decided.reason)
    decision, scores = decided.decision, detector.item_scores(entry.items)
    shown = int(scores.argmax() if decision == LIVE else scores.argmin())
    window = model.inputs.window or 1
    start = shown - shown % window
    [batch] = detector.batches(entry.items[start : start + window])
    rows = [_row(probe, decision, seed) for probe in probes_of(model, batch, shown - start)]
    notes = [
        f"Decision: {decision}. Score {decided.score:.2f}, threshold {decided.threshold:.2f}.",
        f"Shown: {_position(entry.items, shown)}, which scores {scores[shown]:.2f}.",
        tiles.colour_key(decision),
        entry.note and f"Note: {entry.note}.",
        SIMULATED_MODEL if detector.simulated else "",
    ]
    return draw_sheet(_title(media), rows, notes, HEADINGS)


def _row(probe: Probe, decision: str, seed: int) -> list[Tile]:
    probe = probe if decision == LIVE else methods.for_attack(probe)
    lime = cache(partial(methods.lime, probe, seed))

    def tile(method: Callable[[], np.ndarray], draw: Callable[..., Tile]) -> Tile:
        try:
            evidence = method()
        except NotApplicableError as error:
            return Tile(None, f"Does not apply: {error}.")
        if not evidence.any():
            return Tile(None, "No evidence was found.")
        return draw(probe.picture, evidence, decision)

    return [
        Tile(probe.picture, probe.name),
        tile(partial(methods.grad_cam, probe), tiles.heat_tile),
        tile(partial(methods.occlusion, probe), tiles.change_tile),
        tile(partial(methods.guided_backprop, probe), tiles.detail_tile),
        tile(lime, tiles.change_tile),
        tile(lime, tiles.masked_tile),
    ]


def _position(items: Sequence[Item], shown: int) -> str:
    place = f"{shown + 1} of {len(items)}"
    if "frame" in items[shown]:
        return f"crop {place}, from frame {items[shown]['frame']}"
    return f"segment {place}"


def _title(media: Media) -> str:
    if not isinstance(media, str | Path):
        return "Frames in memory"
    simulated = any(
        (folder / SIMULATED_MARKER).exists() for folder in Path(media).resolve().parents
    )
    return f"{media} (simulated)" if simulated else str(media)
