"""Decoding a video in order, since seeks go wrong at variable frame rates."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from types import SimpleNamespace
from typing import Any

import av
import cv2
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from data_modules.errors import UnreadableError
from data_modules.media.containers import (
    TRUNCATED,
    Source,
    ends_in_zeros,
    is_truncated,
    open_source,
)
from data_modules.media.images import check_size, resize

MAX_FRAMES = 200_000
MAX_READ_ERRORS = 1000
UNKNOWN = "not an image or video that can be decoded"

Wanted = Callable[[int], bool]
Stream = Any  # An `av.VideoStream`, whose stubs lack its container's input methods.


def frame_times(source: Source) -> list[int]:
    """Each frame's timestamp, in order and without decoding. The header's count is often wrong."""
    times, cut = [], False
    with _open(source) as stream:
        for packet in _packets(stream):
            # A packet is corrupt if the file ends inside it, or if a broadcast lost a part of it.
            cut |= packet.is_corrupt and stream.container.format.name != "mpegts"
            if packet.stream is stream and not packet.is_discard:
                times.append((last := packet).pts or 0)
            if len(times) > MAX_FRAMES:
                raise UnreadableError(f"over {MAX_FRAMES:,} frames; cut it into shorter videos")
        if times and ends_in_zeros(source):  # They are padding unless they have replaced frames.
            seconds = (stream.container.duration or 0) / av.time_base
            cut |= len(times) < (stream.frames or round(seconds * (stream.guessed_rate or 0)))
            cut |= stream.name != "rawvideo" and not any(bytes(last))
    if cut or not times:
        raise UnreadableError(TRUNCATED if cut else "no frame can be decoded")
    return sorted(times)


def decode(
    source: Source, times: list[int], wanted: Wanted
) -> Iterator[tuple[int, np.ndarray | None]]:
    """Each intact frame's index and, if it is `wanted`, its upright (H, W, 3) RGB pixels."""
    # Once it has freed so large a block, glibc reuses a frame's memory instead of faulting it in.
    np.empty(30_000_000, np.uint8)
    with _open(source) as stream:
        to_rgb = rgb_converter(stream)
        for index, frame in _numbered_frames(stream, times, wanted):
            yield index, frame and to_rgb(frame, wanted(index))


def rgb_converter(stream: Stream) -> Callable[..., Any]:
    """Gives a frame's upright RGB pixels. All get the first one's size and display matrix."""
    reformatter = VideoReformatter()  # It follows each frame's own colour range and matrix.
    first: Any = None

    def to_rgb(frame: av.VideoFrame, wanted: bool = True) -> np.ndarray | None:
        nonlocal first
        first = first or frame
        if not wanted:
            return None
        rgb = reformatter.reformat(
            frame, first.width, first.height, "rgb24", interpolation="BICUBIC", threads=1
        )
        return _upright(_square_pixels(rgb.to_ndarray(), stream), first)

    return to_rgb


def _numbered_frames(stream: Stream, times: list[int], wanted: Wanted) -> Iterator[tuple[int, Any]]:
    """Count frames until one is lost. Then go by their timestamps, or else by the packets sent."""
    codec, index, sent, damaged, timed = stream.codec_context, -1, 0, False, True
    codec.thread_count = 1  # Several threads would hide damage differently on every call.
    for packet in chain((p for p in _packets(stream) if p.stream is stream), [None]):
        sent += (shown := packet is not None and not packet.is_discard)
        # Of an unwanted JPEG only the header is read, which shows whether the frame is lost.
        skipped = shown and codec.name == "mjpeg" and not wanted(sent - 1)
        codec.skip_frame = "ALL" if skipped else "DEFAULT"
        try:
            frames = codec.decode(packet) or [None] * skipped
        except av.FFmpegError:
            frames, damaged = [], True
        for by_packets, frame in enumerate(frames, sent - bool(packet) - codec.reorder_depth):
            by_time = bisect_right(times, frame.pts or 0) - 1 if frame else by_packets
            timed &= damaged or by_time == index + 1  # An AVI stores no times for reordered frames.
            place = max(index + 1, by_packets) if damaged else index + 1
            place = min(place, by_time) if timed else place
            if place > index:  # After a lost key frame, an old frame can come out too late.
                yield (index := place), frame
    if index < 0:
        raise UnreadableError("no frame can be decoded")


def _square_pixels(pixels: np.ndarray, stream: Stream) -> np.ndarray:
    height, stored = pixels.shape[:2]
    width = max(1, round(stored * (stream.sample_aspect_ratio or 1)))
    check_size(width, height)
    return pixels if width == stored else resize(pixels, width, height)


def _upright(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """The frame's display matrix shows the point (x, y) at (ax + cy, bx + dy)."""
    # `frame.side_data` would keep the frame alive in a cycle.
    matrix: Any = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    a, b, _, c, d = np.frombuffer(matrix, np.int32, 5).tolist() if matrix else (1, 0, 0, 0, 1)
    if abs(b) > abs(a):
        pixels, a, d = cv2.transpose(pixels), c, b
    pixels = cv2.flip(pixels, 1) if a < 0 else pixels
    return cv2.flip(pixels, 0) if d < 0 else pixels


def _packets(stream: Stream) -> Iterator[av.Packet]:
    """Those of the whole file. Reading goes on after damage to the container."""
    for _ in range(MAX_READ_ERRORS):
        with suppress(av.FFmpegError):
            yield from (packet for packet in stream.container.demux() if packet.size)
            return


@contextmanager
def _open(source: Source) -> Iterator[Stream]:
    if is_truncated(source):
        raise UnreadableError(TRUNCATED)
    with open_source(source) as file:
        try:
            with open_stream(read=file.read, seek=file.seek, tell=file.tell) as stream:
                yield stream
        except (av.FFmpegError, OSError) as error:
            raise UnreadableError(TRUNCATED if ends_in_zeros(source) else UNKNOWN) from error


@contextmanager
def open_stream(options: dict[str, str] | None = None, **file_methods: Any) -> Iterator[Stream]:
    # FFmpeg gets no name and no protocol, so a playlist cannot make it open a file or URL.
    file: Any = SimpleNamespace(name="", **file_methods)
    options = {"protocol_whitelist": "none", **(options or {})}
    with av.open(file, "r", container_options=options) as container:
        stream: Stream = container.streams.best("video")
        if not stream or not stream.codec_context:
            raise UnreadableError(UNKNOWN)
        check_size(stream.codec_context.width, stream.codec_context.height)
        yield stream
