"""`make benchmark`: ours beside the plain baseline, each in a fresh process, to benchmark.json."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

CODECS = ("mjpeg", "h264")
# Frame size, frames and subjects. The lengths are near OULU-NPU's and Replay-Attack's.
SIZES = {"1080p": ((1080, 1920), 150, 2), "vga": ((640, 480), 230, 4)}
PREDICTORS = ("multi_branch", "ensemble", "recommended_small")


def call(name, work, *args):
    """A function of `sides`. This process stays small, as its peak would count in theirs."""
    print(name, *args, file=sys.stderr)
    program = [sys.executable, "-c", "from tests.benchmarks.sides import main; main()"]
    private = {"FAS_CACHE": str(work / "cache"), "WANDB_MODE": "disabled"}
    request = json.dumps([name, str(work), *args])
    subprocess.run([*program, request], check=True, env=os.environ | private)
    return json.loads((work / "answer.json").read_text())


def compare(ours, baseline):
    return {"ratio": baseline["seconds"] / ours["seconds"], "ours": ours, "baseline": baseline}


def both(name, work, *args):
    return compare(call(f"{name}_ours", work, *args), call(f"{name}_plain", work, *args))


def total(cases):
    """The ratio of the summed times."""

    def side(name):
        runs = [case[name] for case in cases.values()]
        peak = max(run["peak_memory_mb"] for run in runs)
        return {"seconds": sum(run["seconds"] for run in runs), "peak_memory_mb": peak}

    return compare(side("ours"), side("baseline")) | {"cases": cases}


def prepare(size, work):
    flow, freak = {}, {}
    for codec in CODECS:
        folder = f"{size}/{codec}"
        flow[codec] = compare(
            call("prepare_ours", work, folder, "flow"), call("prepare_plain", work, folder)
        )
        freak[codec] = compare(call("prepare_ours", work, folder, "freak"), flow[codec]["baseline"])
    return total(flow) | {"freak": total(freak)}


def prepare_vga(work):
    growth = [call("prepare_copies", work, "vga/mjpeg", times) for times in (1, 10)]
    return prepare("vga", work) | {"ten_times_the_videos": growth}


def train(name, work):
    folders = [f"vga/{codec}" for codec in CODECS]
    for folder in () if (work / "dumps" / "vga").exists() else folders:
        call("prepare_plain", work, folder)
    return both(name, work, *folders)


def predict_video(work):
    folders = [f"{size}/{codec}" for size in SIZES for codec in CODECS]
    return total({recipe: both("predict", work, recipe, *folders) for recipe in PREDICTORS})


def predict_frame(work):
    video, exported = min((work / "vga/mjpeg").glob("*.avi")), call("export_small", work)
    serving = [sys.executable, "-m", "tests.benchmarks.serving", work / "model.onnx", video]
    ours = json.loads(subprocess.check_output(serving)) | {"precision": exported["precision"]}
    return compare(ours, call("predict_frame_plain", work, str(video)))


BENCHMARKS = {
    "prepare_1080p": partial(prepare, "1080p"),
    "prepare_vga": prepare_vga,
    **{name: partial(train, name) for name in ("train_multi_branch", "fit_ensemble")},
    "predict_video": predict_video,
    "predict_frame": predict_frame,
}


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder for benchmark.json")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        facts = {"data": "simulated", "hardware": call("set_up", Path(folder), SIZES)["hardware"]}
        for name in options.only:
            results[name] = BENCHMARKS[name](Path(folder)) | facts
            (options.out / "benchmark.json").write_text(json.dumps(results, indent=2) + "\n")
            ours, plain = (results[name][side]["seconds"] for side in ("ours", "baseline"))
            print(f"{name}: {plain / ours:.2f}× ({ours:.3g} s against {plain:.3g} s)", flush=True)


if __name__ == "__main__":
    main()
