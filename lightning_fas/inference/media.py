"""The forms in which a program may hand a picture or a video to a Detector."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from data_modules.catalog.records import Box
from data_modules.errors import InputError
from data_modules.media.clips import Clip, clip_of, open_clip
from data_modules.media.images import pixels_of, read_image

File = str | os.PathLike | bytes | bytearray | memoryview
Picture = File | Image.Image | np.ndarray
Media = Picture | Sequence[Picture] | Clip

FORMS = (
    "Give a path, a file's bytes, a Pillow image, an (H, W, 3) uint8 RGB array, or a sequence of "
    "such pictures."
)


def as_clip(media: Media, box: Box | None = None) -> Clip:
    """With a `box`, that is the face in every frame."""
    boxes = () if box is None else [_checked(box)]
    if isinstance(media, Clip):
        return replace(media, boxes=boxes) if boxes else media
    if isinstance(media, File):
        return open_clip([_source(media)], boxes)
    if isinstance(media, Image.Image) or (isinstance(media, np.ndarray) and media.ndim < 4):
        media = [media]
    if isinstance(media, Iterable) and not isinstance(media, Collection):
        raise InputError(
            f"A {type(media).__name__} may never end. For a decision on each frame, use "
            "detector.stream(frames). For one on all, give a list; for an open file, its bytes."
        )
    if not isinstance(media, Collection) or not len(media):
        raise InputError(FORMS)
    return replace(clip_of([as_frame(picture) for picture in media]), boxes=boxes)


def as_frame(picture: Picture) -> np.ndarray:
    """(H, W, 3) uint8 RGB."""
    if isinstance(picture, File):
        return read_image(_source(picture))
    frame = pixels_of(picture) if isinstance(picture, Image.Image) else np.asarray(picture)
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
        raise InputError(FORMS)
    return np.ascontiguousarray(frame)


def _source(file: File) -> Path | bytes:
    return Path(file) if isinstance(file, str | os.PathLike) else bytes(file)


def _checked(box: Any) -> Box:
    try:
        x, y, width, height = map(float, box)
        if np.abs([x, y, width, height]).max() < 1e9 and min(width, height) >= 1:
            return x, y, width, height
    except (TypeError, ValueError):
        pass
    raise InputError(f"A box is x, y, width and height in pixels, unlike {box!r}.")
