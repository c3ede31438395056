"""Videos whose every frame and time is known."""

import av


def write_lossless(path, frames, times=None):
    """H.264, with the index at the front. Frames at negative `times` are trimmed off."""
    with av.open(path, "w", options={"movflags": "faststart"}) as file:
        stream = file.add_stream("libx264", 25, options={"qp": "0", "g": "10"})
        stream.height, stream.width = frames[0].shape[:2]
        for pixels, time in zip(frames, times or range(len(frames)), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = time
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def damage_packet(path, number):
    with av.open(path) as file, path.open("r+b") as stream:
        stream.seek(list(file.demux())[number].pos)
        stream.write(bytes(8))
