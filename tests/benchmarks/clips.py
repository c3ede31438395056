"""Simulated hand-held clips of a public-domain portrait, at the benchmarks' sizes and codecs."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import av
import cv2
import numpy as np
from matplotlib import cbook
from PIL import Image

CODECS = {"mjpeg": (".avi", "mjpeg", "yuvj420p"), "h264": (".mp4", "libx264", "yuv420p")}
BITS_PER_PIXEL = {"mjpeg": 0.5, "h264": 0.2}  # At 1080p and 30 frames a second, 31 and 12 Mbit/s.
LABELS = ("live", "attack")
FPS = 30


def footage(size, frames, seed):
    """RGB frames of a textured still, with camera shake and sensor noise."""
    rng, (width, height) = np.random.default_rng(seed), size
    portrait = np.array(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    scale = min(size) * rng.uniform(0.3, 0.4) / 215  # The face is 215 pixels high.
    placed = np.array([[scale, 0, width / 2 - 263 * scale], [0, scale, height / 2 - 222 * scale]])
    scene = cv2.warpAffine(portrait, placed, size, flags=cv2.INTER_CUBIC, borderValue=(90,) * 3)
    texture = cv2.resize(rng.normal(0, 5, (height // 6, width // 6)), size)
    scene = (scene * rng.uniform(0.8, 1.1, 3) + texture[..., None]).clip(0, 255).astype(np.uint8)
    noise = rng.integers(7, size=(height + 64, width, 3), dtype=np.uint8)
    phases, periods = rng.uniform(0, 7, 3), rng.uniform(3, 9, 3)
    for index in range(frames):
        angle, *shift = np.sin(phases + index / periods)
        motion = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
        motion[:, 2] += 0.015 * min(size) * np.array(shift)
        frame = cv2.warpAffine(scene, motion, size, borderMode=cv2.BORDER_REFLECT)
        yield cv2.add(frame, noise[rng.integers(64) :][:height])


def write_clip(path, codec, size, frames, seed):
    _, encoder, pixels = CODECS[codec]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream(encoder, FPS, options={"preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = *size, pixels
        stream.bit_rate = int(BITS_PER_PIXEL[codec] * size[0] * size[1] * FPS)
        for frame in footage(size, frames, seed):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
    return path


def write_dataset(folder, size, frames, subjects):
    """A dataset for each codec, with both labels for each subject. The last subject is dev."""
    jobs = []
    for codec, (suffix, *_) in CODECS.items():
        rows = ["path,label,subject,split"]
        for subject, label in product(range(subjects), LABELS):
            name = f"{codec}-{subject}-{label}{suffix}"
            rows.append(f"{name},{label},{subject},{'train' if subject < subjects - 1 else 'dev'}")
            jobs.append((folder / codec / name, codec, size, frames, len(jobs)))
        (folder / codec).mkdir(parents=True)
        (folder / codec / "manifest.csv").write_text("\n".join(rows))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: write_clip(*job), jobs))
