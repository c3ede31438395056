"""An exported file at work on a video's frames: one at a time, as a stream, and from a cold start.

    python -m tests.benchmarks.serving MODEL.onnx VIDEO

It prints JSON. This process imports no torch, so its memory is that of a deployed model.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from statistics import median

from PIL import Image

from data_modules.media.clips import open_clip
from lightning_fas import Detector

TIMED_FRAMES, STREAMED_FRAMES, COLD_STARTS = 30, 10_000, 5


def frames_of(video, count):
    """The video over and over, decoded as it is read."""

    def endless():
        while True:
            yield from (frame for _, frame in open_clip([video]).frames(lambda _: True))

    return islice(endless(), count)


def timed(work, *args):
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def seconds_a_frame(score, video):
    """The median, which leaves out the first call's warming up."""
    return median(timed(score, frame) for frame in frames_of(video, TIMED_FRAMES))


def peak_memory_mb(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def stream(detector, video):
    """Decoding is in the time, as a camera's would be."""
    start, decisions, peaks = time.perf_counter(), Counter(), {}
    for count, decision in enumerate(detector.stream(frames_of(video, STREAMED_FRAMES)), 1):
        decisions[decision.decision] += 1
        if count == 1:
            first = time.perf_counter() - start
        if count % (STREAMED_FRAMES // 10) == 0:
            peaks[count] = peak_memory_mb()
    return {
        "frames_a_second": count / (time.perf_counter() - start),
        "first_decision_seconds": first,
        "decisions": decisions,
        "peak_memory_mb_by_frame": peaks,
    }


def cold_start(model, video):
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(next(frames_of(video, 1))).save(photo := Path(folder, "photo.jpg"))
        command = [sys.executable, "-m", "lightning_fas", "predict", "--ckpt_path", model, photo]
        return median(timed(subprocess.check_output, command) for _ in range(COLD_STARTS))


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.serving", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path)
    options = parser.parse_args()
    detector, video = Detector.load(options.model), options.video
    figures = {"stream": stream(detector, video)}  # First, so that nothing has warmed it up.
    figures["seconds"] = seconds_a_frame(lambda frame: float(detector(frame).score), video)
    figures["cold_start_seconds"] = cold_start(options.model, video)
    print(json.dumps(figures | {"peak_memory_mb": peak_memory_mb()}, indent=2))


if __name__ == "__main__":
    main()
