"""The pictures that are made of a user's files: their names, and a decision drawn on a frame."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from data_modules.catalog.records import ATTACK, LIVE
from data_modules.media.products import UNREADABLE
from lightning_fas.inference.decisions import Decision
from lightning_fas.inference.media import Media, as_clip

COLOURS = {LIVE: (0, 114, 178), ATTACK: (213, 94, 0)}  # Distinct to colour-blind readers.
GREY = (90, 90, 90)
SIDE = 800
BANNER = 64


def annotate(media: Media, decision: Decision) -> Image.Image:
    """The frame, scaled to fit `SIDE`, with the face's box, over a banner with the decision."""
    frame = _frame(media, decision)
    scale = SIDE / max(frame.size)
    frame = frame.resize((max(1, round(frame.width * scale)), max(1, round(frame.height * scale))))
    colour = COLOURS.get(decision.decision, GREY)
    if decision.box:
        x, y, width, height = (value * scale for value in decision.box)
        ImageDraw.Draw(frame).rectangle((x, y, x + width, y + height), outline=colour, width=4)
    picture = Image.new("RGB", (SIDE, frame.height + BANNER), colour)
    picture.paste(frame, ((SIDE - frame.width) // 2, 0))
    draw = ImageDraw.Draw(picture)
    draw.text((12, frame.height + 6), _headline(decision), font=ImageFont.load_default(26))
    draw.text((12, frame.height + 40), decision.reason, font=ImageFont.load_default(16))
    return picture


def _frame(media: Media, decision: Decision) -> Image.Image:
    """The frame with the box, or else the first. An unreadable file gets a blank strip."""
    if decision.decision != UNREADABLE:
        for _, frame in as_clip(media).frames(lambda index: index >= (decision.frame or 0)):
            return Image.fromarray(frame)
    return Image.new("RGB", (SIDE, BANNER))


def _headline(decision: Decision) -> str:
    if decision.score is None:
        return decision.decision
    return f"{decision.decision}: score {decision.score:.2f}, threshold {decision.threshold:.2f}"


MAX_NAME_BYTES = 200


def picture_paths(files: Iterable[Path], folder: Path, suffix: str) -> dict[Path, Path]:
    """A path in `folder` for each file, distinct even where the file system ignores case.

    Files that end in `suffix` get none: they are the pictures of an earlier call.
    """
    paths, taken = {}, set()
    for file in dict.fromkeys(file for file in files if not file.name.endswith(suffix)):
        stem = file.name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
        choices = (f"{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        name = next(name for name in choices if name.casefold() not in taken)
        taken.add(name.casefold())
        paths[file] = folder / name
    return paths
