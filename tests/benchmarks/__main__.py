"""`make benchmark`: ours beside the plain baseline, each in a fresh process, to benchmark.json."""

import argparse
import json
import os
import platform
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import torch

from data_modules.preparation import usable_cores
from data_modules.weights import face_mesh
from lightning_fas.modules.precision import fastest_precision
from tests.benchmarks import sides
from tests.benchmarks.clips import CODECS, write_dataset

# Frame size, frames and subjects. Lengths are OULU-NPU's and Replay-Attack's.
SIZES = {"1080p": ((1080, 1920), 150, 2), "vga": ((640, 480), 230, 4)}
PREDICTORS = ("multi_branch", "ensemble", "recommended_small")


def _with_memory(work, *args):
    result = work(*args)
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    result["peak_memory_mb"] = round(peak / (2**20 if sys.platform == "darwin" else 2**10))
    if torch.cuda.is_initialized():
        result["peak_gpu_memory_mb"] = torch.cuda.max_memory_reserved() // 2**20
    return result


def measure(work, *args):
    """Peak memory is that of the largest process."""
    print(
        work.__name__,
        *(getattr(a, "name", a) for a in args[1:] if not isinstance(a, list)),
        file=sys.stderr,
    )
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_memory, work, *args).result()


def compare(ours, baseline):
    return {"ratio": baseline["seconds"] / ours["seconds"], "ours": ours, "baseline": baseline}


def total(cases):
    """The ratio of the summed times."""

    def side(name):
        runs = [case[name] for case in cases.values()]
        peak = max(run["peak_memory_mb"] for run in runs)
        return {"seconds": sum(run["seconds"] for run in runs), "peak_memory_mb": peak}

    return compare(side("ours"), side("baseline")) | {"cases": cases}


def prepare(size, work):
    folders = {codec: work / size / codec for codec in CODECS}
    plain = {codec: measure(sides.prepare_plain, work, folder) for codec, folder in folders.items()}
    flow, freak = (
        total(
            {
                c: compare(measure(sides.prepare_ours, work, f, matcher), plain[c])
                for c, f in folders.items()
            }
        )
        for matcher in ("flow", "freak")
    )
    return flow | {"freak": freak}


def train(name, work):
    datasets = [work / "vga" / codec for codec in CODECS]
    for folder in () if (work / "dumps" / "vga").exists() else datasets:
        measure(sides.prepare_plain, work, folder)
    ours, plain = (getattr(sides, f"{name}_{side}") for side in ("ours", "plain"))
    return compare(measure(ours, work, datasets), measure(plain, work, datasets))


def predict_video(work):
    paths = [next((work / size / codec).glob("*-0-live.*")) for size in SIZES for codec in CODECS]
    cases = {
        recipe: compare(
            *(
                measure(side, work, recipe, paths)
                for side in (sides.predict_ours, sides.predict_plain)
            )
        )
        for recipe in PREDICTORS
    }
    return total(cases) | {"clips": [f"{path.parts[-3]} {path.parts[-2]}" for path in paths]}


BENCHMARKS = {
    **{f"prepare_{size}": partial(prepare, size) for size in SIZES},
    **{name: partial(train, name) for name in ("train_multi_branch", "fit_ensemble")},
    "predict_video": predict_video,
}


def hardware():
    return {
        "cpu": torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
        "cores": usable_cores(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "training_precision": fastest_precision("auto"),
        "torch": torch.__version__,
        "opencv": cv2.__version__,
    }


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the folder for benchmark.json")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    face_mesh()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.environ |= {"FAS_CACHE": str(work / "cache"), "WANDB_MODE": "disabled"}
        for size, settings in SIZES.items():
            write_dataset(work / size, *settings)
        for name in options.only:
            results[name] = BENCHMARKS[name](work) | {"data": "simulated", "hardware": hardware()}
            (options.out / "benchmark.json").write_text(json.dumps(results, indent=2) + "\n")
            ours, baseline = (results[name][side]["seconds"] for side in ("ours", "baseline"))
            print(
                f"{name}: {baseline / ours:.2f}× ({ours:.1f} s against {baseline:.1f} s)",
                flush=True,
            )


if __name__ == "__main__":
    main()
