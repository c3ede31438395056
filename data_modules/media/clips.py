"""The one way to frames: images and videos in, upright RGB out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from data_modules.catalog.records import Box
from data_modules.media.containers import Source
from data_modules.media.images import holds_image, read_image
from data_modules.media.videos import Wanted, decode, frame_times


@dataclass
class Clip:
    """A video, an image or a run of images, decoded on demand.

    `frames(wanted)` yields (index, (H, W, 3) uint8 RGB) for the indices that `wanted` accepts.
    `boxes` has one face box for all frames, or one for each; a frame with none is searched.
    A pass over `frames` corrects `length`, as a trimmed video keeps packets that it never shows.
    It also tells in `note` of the frames that damage has cost.
    """

    length: int
    frames: Callable[[Wanted], Iterator[tuple[int, np.ndarray]]]
    boxes: Sequence[Box | None] = ()
    note: str = ""

    def box(self, index: int) -> Box | None:
        index = 0 if len(self.boxes) == 1 else index
        return self.boxes[index] if index < len(self.boxes) else None


def open_clip(files: Sequence[Source], boxes: Sequence[Box | None] = ()) -> Clip:
    """Open one video or any number of images. Content decides which, not the extension."""
    if len(files) == 1 and not holds_image(files[0]):
        return _open_video(files[0], boxes)
    return Clip(
        len(files),
        lambda wanted: ((i, read_image(file)) for i, file in enumerate(files) if wanted(i)),
        boxes,
    )


def clip_of(frames: Sequence[np.ndarray]) -> Clip:
    """A clip of RGB frames that are already in memory."""
    return Clip(len(frames), lambda wanted: ((i, f) for i, f in enumerate(frames) if wanted(i)))


def _open_video(source: Source, boxes: Sequence[Box | None]) -> Clip:
    def frames(wanted: Wanted) -> Iterator[tuple[int, np.ndarray]]:
        intact = 0
        for index, frame in decode(source, times, wanted):
            intact += 1
            if frame is not None:
                yield index, frame
        clip.length = min(clip.length, index + 1)
        if intact <= index:  # One damaged key frame takes with it those that depend on it.
            clip.note = f"damaged; {intact} of {len(times)} frames could be decoded"

    times = frame_times(source)
    clip = Clip(len(times), frames, boxes)
    return clip
