"""Public-domain portraits to trace a model on, and to check the exported file with."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib import cbook
from skimage.data import astronaut

from data_modules.media.clips import Clip, clip_of
from data_modules.media.images import read_image
from data_modules.media.products import Item, Product, extract


def sample_clips(count: int, unseen: bool) -> list[Clip]:
    """Two frames and a box each, framed and lit differently. `unseen` shows another person."""
    if unseen:
        file = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
        portrait, face = read_image(Path(file)), (170, 115, 185, 215)
    else:
        portrait, face = astronaut()[:256, 100:356], (78, 66, 92, 112)
    random, clips = np.random.default_rng(int(unseen)), []
    for _ in range(count):
        lit = (portrait * random.uniform(0.4, 1) * random.uniform(0.7, 1, 3)).astype(np.uint8)
        frames = [lit, np.roll(lit, random.integers(1, 6), axis=1)]
        box = tuple((face * random.uniform(0.85, 1.15, 4)).tolist())
        clips.append(replace(clip_of(frames), boxes=[box]))
    return clips


def first_items(clips: list[Clip], product: Product) -> list[Item]:
    product.check()
    return [extract(clip, [product])[0].items[0] for clip in clips]
