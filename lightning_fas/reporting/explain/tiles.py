"""Evidence maps as pictures."""

import numpy as np
from matplotlib.colors import to_rgb

from data_modules.catalog.records import ATTACK, LIVE
from data_modules.media.images import resize
from lightning_fas.reporting.figures.style import ATTACK_COLOUR, LIVE_COLOUR
from lightning_fas.reporting.sheet import Tile

SIDE = 224
KEPT_REGIONS = 5
COLOURS = {LIVE: ("blue", LIVE_COLOUR), ATTACK: ("orange", ATTACK_COLOUR)}
OPPOSITE = {LIVE: ATTACK, ATTACK: LIVE}


def colour_key(decision: str) -> str:
    other = OPPOSITE[decision]
    return (
        f"Solid {COLOURS[decision][0]} is evidence for {decision}, the decision taken; striped "
        f"{COLOURS[other][0]} is evidence for {other}. Each map is scaled to its own peak; "
        "the numbers under it are changes of score."
    )


def heat_tile(picture: np.ndarray, evidence: np.ndarray, decision: str, caption: str = "") -> Tile:
    """(H, W) `evidence` for `decision`, or if negative against it, over the faded picture."""
    strength = resize(evidence / np.abs(evidence).max(), SIDE, SIDE)[..., None]
    faded = 0.62 + 0.38 * resize(picture, SIDE, SIDE).mean(axis=2, keepdims=True)
    stripes = np.indices((SIDE, SIDE, 1)).sum(axis=0) % 8 < 4
    ours, theirs = (to_rgb(COLOURS[label][1]) for label in (decision, OPPOSITE[decision]))
    opacity = 0.9 * np.abs(strength) * ((strength > 0) | stripes)
    return Tile(faded + opacity * (np.where(strength > 0, ours, theirs) - faded), caption)


def change_tile(picture: np.ndarray, evidence: np.ndarray, decision: str) -> Tile:
    """The same for evidence in logits, with its extremes as the caption."""
    most = {decision: evidence.max(), OPPOSITE[decision]: -evidence.min()}
    caption = "\n".join(f"up to {size:.2g} for {label}" for label, size in most.items() if size > 0)
    return heat_tile(picture, evidence, decision, caption)


def detail_tile(picture: np.ndarray, evidence: np.ndarray, decision: str) -> Tile:
    """Evidence by the pixel, on white. A few pixels far above the rest do not set the scale."""
    clipped = evidence.clip(max=np.percentile(evidence[evidence > 0], 99))
    return heat_tile(np.ones_like(picture), clipped, decision)


def masked_tile(picture: np.ndarray, evidence: np.ndarray, decision: str) -> Tile:
    """The picture in the regions with the most evidence, and pale grey elsewhere."""
    weights = np.unique(evidence[evidence > 0])[-KEPT_REGIONS:]
    kept = np.isin(evidence, weights)[..., None]
    return Tile(np.where(kept, picture, 0.85), f"top regions for {decision}: {len(weights)}")
