"""Frames that are still to come: from a camera, or from a video that is being written."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from data_modules.errors import InputError
from data_modules.media.containers import QUICKTIME_BOXES
from data_modules.media.videos import UNKNOWN, open_stream, rgb_converter

PATIENCE = 5.0
"""Seconds without growth after which a video counts as finished."""
QUICK_START = {"analyzeduration": "1", "fpsprobesize": "0"}


def camera_frames(number: int) -> Iterator[np.ndarray]:
    """(H, W, 3) uint8 RGB frames, without end."""
    camera = cv2.VideoCapture(number)
    try:
        camera.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # A slow reader then skips frames, and never lags.
        while (read := camera.read())[0]:
            yield cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB)
    finally:
        camera.release()
    raise InputError(f"Camera {number} gives no picture. Is it connected, allowed and not in use?")


def growing_frames(path: Path) -> Iterator[np.ndarray]:
    """The upright RGB frames of a video, as they are written. Damaged ones are passed over."""
    with path.open("rb") as file:

        def read(size: int) -> bytes:
            deadline = time.monotonic() + PATIENCE
            while not (data := file.read(size)) and time.monotonic() < deadline:
                if time.time() - os.fstat(file.fileno()).st_mtime > PATIENCE:
                    break
                time.sleep(0.01)
            return data

        # Given `seek`, FFmpeg would look for the end first. Only an MP4 that is not written in
        # fragments needs it, as its index comes last.
        head = read(2**12)
        file.seek(0)
        indexed = head[4:8] in QUICKTIME_BOXES and b"mvex" not in head
        methods: Any = {"read": file.read, "seek": file.seek, "tell": file.tell}
        try:
            with open_stream(QUICK_START, **(methods if indexed else {"read": read})) as stream:
                to_rgb, frame = rgb_converter(stream), None
                for packet in stream.container.demux(stream):
                    with suppress(av.FFmpegError):
                        for frame in packet.decode():
                            yield to_rgb(frame)
                if frame is None:
                    raise InputError("no frame can be decoded")
        except (av.FFmpegError, InputError) as error:
            hint = " An MP4 cannot be read before it is finished: record MPEG-TS or Matroska."
            cause = error if isinstance(error, InputError) else UNKNOWN
            raise InputError(f"Cannot follow {path}: {cause}.{hint * indexed}") from error
