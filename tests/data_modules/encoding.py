"""Videos whose every frame and time is known."""

import struct

import av
import numpy as np


def write_lossless(path, frames, times=None):
    """H.264, with the index at the front. Frames at negative `times` are trimmed off."""
    with av.open(path, "w", options={"movflags": "faststart"}) as file:
        stream = file.add_stream("libx264", 25, options={"qp": "0", "g": "10"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for pixels, time in zip(frames, times or range(len(frames)), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = time
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def encode(path, frames, codec="libx264", options=None, container=None, **settings):
    """RGB arrays or ready frames, with `settings` such as `pix_fmt` on the stream."""
    frames = [av.VideoFrame.from_ndarray(f) if isinstance(f, np.ndarray) else f for f in frames]
    with av.open(path, "w", container) as file:
        stream = file.add_stream(codec, 25, options=options)
        size = {"width": frames[0].width, "height": frames[0].height}
        for name, value in (size | settings).items():
            setattr(stream.codec_context, name, value)
        for frame in frames:
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def set_display_matrix(path, a, b, c, d):
    content = bytearray(path.read_bytes())
    matrix = (value << 16 for value in (a, b, 0, c, d))
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, *matrix)
    path.write_bytes(content)


def damage_packet(path, number):
    with av.open(path) as file, path.open("r+b") as stream:
        stream.seek(list(file.demux())[number].pos)
        stream.write(bytes(8))


def wipe_packet(path, number):
    with av.open(path) as file:
        packet = bytes(list(file.demux())[number])
    path.write_bytes(path.read_bytes().replace(packet, bytes(len(packet))))
