"""One sheet that shows why a model took its decision on a file, with evidence maps as pictures."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from data_modules.catalog.lookup import SIMULATED_MARKER
from data_modules.catalog.records import ATTACK, LIVE
from data_modules.errors import InputError
from data_modules.media.images import resize
from data_modules.media.products import Item
from lightning_fas.inference.detector import SIMULATED_MODEL, Detector
from lightning_fas.inference.media import Media
from lightning_fas.inference.onnx_file import OnnxModel
from lightning_fas.modules.probes import Probe, probes_of
from lightning_fas.reporting.explain import methods
from lightning_fas.reporting.explain.methods import NotApplicableError
from lightning_fas.reporting.sheet import ColourBar, Tile, draw_sheet

SIDE = 224
KEPT_REGIONS = 5
# The ends of ColorBrewer's PRGn, which the colour-blind tell apart, and which no skin has.
COLOURS = {LIVE: ("green", "#1B7837"), ATTACK: ("purple", "#762A83")}
OPPOSITE = {LIVE: ATTACK, ATTACK: LIVE}


def colour_key(decision: str) -> str:
    other = OPPOSITE[decision]
    return (
        f"Solid {COLOURS[decision][0]} is evidence for {decision}, as the score says; striped "
        f"{COLOURS[other][0]} is evidence for {other}. Each map is scaled to its own peak. The "
        "numbers under occlusion and LIME are the largest changes of score, in logits."
    )


def colour_bar(decision: str) -> ColourBar:
    for_live = np.tile(np.linspace(-1, 1, 3 * SIDE), (SIDE // 10, 1))
    strength = for_live if decision == LIVE else -for_live
    ticks = (f"peak, for {ATTACK}", "half", "no evidence", "half", f"peak, for {LIVE}")
    return ColourBar(_tinted(np.full((1, 1, 1), 0.9), strength, decision), ticks)


def _tinted(grey: np.ndarray, strength: np.ndarray, decision: str) -> np.ndarray:
    """`grey` under (H, W) `strength` for `decision`, from −1 to 1."""
    strength = strength[..., None]
    stripes = np.indices(strength.shape).sum(axis=0) % 8 < 4
    ours, theirs = (to_rgb(COLOURS[label][1]) for label in (decision, OPPOSITE[decision]))
    opacity = 0.9 * np.abs(strength) * ((strength > 0) | stripes)
    return grey + opacity * (np.where(strength > 0, ours, theirs) - grey)


def heat_tile(picture: np.ndarray, evidence: np.ndarray, decision: str, caption: str = "") -> Tile:
    """(H, W) `evidence` for `decision`, or if negative against it, over the faded picture."""
    strength = resize(evidence / np.abs(evidence).max(), SIDE, SIDE)
    faded = 0.62 + 0.38 * resize(picture, SIDE, SIDE).mean(axis=2, keepdims=True)
    return Tile(_tinted(faded, strength, decision), caption)


def change_tile(picture: np.ndarray, evidence: np.ndarray, decision: str) -> Tile:
    """The same for evidence in logits, with its extremes as the caption."""
    most = {decision: evidence.max(), OPPOSITE[decision]: -evidence.min()}
    caption = "\n".join(f"up to {size:.2g} for {label}" for label, size in most.items() if size > 0)
    return heat_tile(picture, evidence, decision, caption)


def detail_tile(picture: np.ndarray, sizes: np.ndarray, decision: str) -> Tile:
    """Gradients' sizes speak for neither class, so they are grey. Outliers do not set the scale."""
    ink = (sizes / np.percentile(sizes[sizes > 0], 99)).clip(max=1)
    return Tile(np.repeat(1 - ink[..., None], 3, axis=2), "darker: larger gradient")


def masked_tile(picture: np.ndarray, evidence: np.ndarray, decision: str) -> Tile:
    """The picture in the regions with the most evidence, and pale grey elsewhere."""
    weights = np.unique(evidence[evidence > 0])[-KEPT_REGIONS:]
    kept = np.isin(evidence, weights)[..., None]
    regions = {0: "no region", 1: "the one region"}.get(len(weights), f"top {len(weights)} regions")
    return Tile(np.where(kept, picture, 0.85), f"{regions} for {decision}")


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
    decision = LIVE if decided.score >= decided.threshold else ATTACK  # Also where it is unsure.
    scores = detector.item_scores(entry.items)
    shown = int(scores.argmax() if decision == LIVE else scores.argmin())
    window = model.inputs.window or 1
    start = shown - shown % window
    [batch] = detector.batches(entry.items[start : start + window])
    rows = [_row(probe, decision, seed) for probe in probes_of(model, batch, shown - start)]
    notes = [
        f"Decision: {decided.decision}. Score {decided.score:.2f}, "
        f"threshold {decided.threshold:.2f}.",
        f"Shown: {_position(entry.items, shown)}, which scores {scores[shown]:.2f}.",
        colour_key(decision),
        decided.reason and f"Note: {decided.reason}.",
        SIMULATED_MODEL if detector.simulated else "",
    ]
    return draw_sheet(_title(media), rows, notes, HEADINGS, colour_bar(decision))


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
        tile(partial(methods.grad_cam, probe), heat_tile),
        tile(partial(methods.occlusion, probe), change_tile),
        tile(partial(methods.guided_backprop, probe), detail_tile),
        tile(lime, change_tile),
        tile(lime, masked_tile),
    ]


def _position(items: Sequence[Item], shown: int) -> str:
    place = f"{shown + 1} of {len(items)}"
    if "frame" in items[shown]:
        return f"frame {items[shown]['frame']} (sample {place})"
    return f"segment {place}"


def _title(media: Media) -> str:
    if not isinstance(media, str | Path):
        return "Frames in memory"
    simulated = any(
        (folder / SIMULATED_MARKER).exists() for folder in Path(media).resolve().parents
    )
    return f"{media} (simulated)" if simulated else str(media)
