"""Each piece of work, done our way and the plain way. A call times one, imports left out."""

import json
import os
import platform
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import scipy.spatial  # noqa: F401  Both sides would import it while they are timed.
import torch
from pytorch_lightning import Callback

from data_modules.cache.preparation import prepare
from data_modules.cache.store import Cache
from data_modules.catalog import Catalog
from data_modules.cores import usable_cores
from data_modules.datamodule import AntiSpoofingData
from data_modules.depth import DepthMaps
from data_modules.depth.maps import face_mesh
from data_modules.faces import FaceCrops
from data_modules.segments import Segments
from lightning_fas import Detector
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.inference.export import export
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.building import build
from lightning_fas.training.config import load_config
from lightning_fas.training.experiment import fit
from lightning_fas.training.trainers import fastest_precision
from tests.benchmarks import plain_prediction, plain_preparation, plain_training
from tests.benchmarks.clips import write_dataset
from tests.benchmarks.serving import peak_memory_mb, seconds_a_frame, timed

ON_GPU = torch.cuda.is_available()
WORKERS = min(8, usable_cores())
# Batch size, steps to warm up, and timed steps. A GPU gets the papers' batches.
MULTI_BRANCH = (25, 10, 60) if ON_GPU else (8, 1, 3)
ENSEMBLE = (32, 0, 150) if ON_GPU else (16, 0, 6)
UNTRAINED = {"pretrained": False}  # The same arithmetic, with no download.
WAITS = "[_TrainingEpochLoop].train_dataloader_next"


def main():
    """Answer one `call`. Peak memory is that of the largest process."""
    name, work, *args = json.loads(sys.argv[1])
    answer = globals()[name](Path(work), *args)
    processes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    answer["peak_memory_mb"] = max(map(peak_memory_mb, processes))
    if torch.cuda.is_initialized():
        answer["peak_gpu_memory_mb"] = torch.cuda.max_memory_reserved() >> 20
    Path(work, "answer.json").write_text(json.dumps(answer))


def set_up(work, sizes):
    face_mesh()
    Segments(matcher="freak").check()
    for name, settings in sizes.items():
        write_dataset(work / name, *settings)
    hardware = {
        "cpu": torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
        "cores": usable_cores(),
        "gpu": torch.cuda.get_device_name() if ON_GPU else None,
        "training_precision": fastest_precision("auto"),
        "torch": torch.__version__,
        "opencv": cv2.__version__,
    }
    return {"hardware": hardware}


def records_of(work, *folders):
    return [record for folder in folders for record in Catalog().open(str(work / folder)).records]


def dumps_of(work, records):
    return [work / "dumps" / r.root.parent.name / Path(r.path).stem for r in records]


def new_config(recipe, work, folders, plan, **trainer):
    batch_size, steps = plan[0], plan[1] + plan[2]
    sources = [work / folder for folder in folders]
    return load_config(
        recipe,
        model={"init_args": UNTRAINED},
        data={"sources": sources, "batch_size": batch_size, "epoch_steps": steps},
        trainer={"max_steps": steps, "enable_progress_bar": False, **trainer},
        run_dir=work / recipe,
    )


def new_model(recipe):
    settings = load_config(recipe, model={"init_args": UNTRAINED}).settings["model"]
    return build(AntiSpoofingModule, settings)


def prepare_ours(work, folder, matcher):
    os.environ["FAS_CACHE"] = tempfile.mkdtemp(dir=work)
    crops = FaceCrops()
    products = [crops, Segments(matcher=matcher), DepthMaps(crops)]
    required = {record: products[: 2 + record.is_live] for record in records_of(work, folder)}
    seconds = timed(prepare, required, Cache())
    assert all(video.count == crops.frames for video in prepare(required, Cache()).values())
    return {"seconds": seconds, "videos": len(required)}


def prepare_copies(work, folder, times):
    """Our preparation of that many copies, which a trailing byte makes distinct."""
    for record in records_of(work, folder):
        (copies := work / f"{times}-fold" / record.label).mkdir(parents=True, exist_ok=True)
        for k in range(times):
            (copies / f"{k}-{record.path}").write_bytes(record.files[0].read_bytes() + bytes([k]))
    return prepare_ours(work, f"{times}-fold", "flow")


def prepare_plain(work, folder):
    paths = [record.files[0] for record in records_of(work, folder)]
    out = work / "dumps" / Path(folder).parent
    return {"seconds": timed(plain_preparation.dump_videos, paths, out, usable_cores())}


class Measured(Exception):
    pass


class Stopwatch(Callback):
    """Times the steps after the warm-up, and the share of them spent waiting for the loader."""

    def on_train_batch_end(self, trainer, module, outputs, *_):
        outputs["loss"].item()
        _, warm_up, steps = MULTI_BRANCH
        if trainer.global_step == warm_up:
            self.start = time.perf_counter()
        elif trainer.global_step == warm_up + steps:
            seconds = time.perf_counter() - self.start
            waited = sum(trainer.profiler.recorded_durations[WAITS][warm_up:])
            raise Measured({"seconds": seconds, "data_wait": waited / seconds})


def train_multi_branch_ours(work, *folders):
    watch = {"callbacks": [{"class_path": f"{__name__}.Stopwatch"}], "profiler": "simple"}
    try:
        fit(new_config("multi_branch", work, folders, MULTI_BRANCH, **watch))
    except Measured as stop:
        return stop.args[0] | {"batch_size": MULTI_BRANCH[0], "steps": MULTI_BRANCH[2]}


def train_multi_branch_plain(work, *folders):
    batch_size, warm_up, steps = MULTI_BRANCH
    model, dumps = new_model("multi_branch"), dumps_of(work, records_of(work, *folders))
    ends = plain_training.train_multi_branch(model, dumps, batch_size, warm_up + steps, WORKERS)
    return {"seconds": ends[-1] - ends[warm_up - 1]}


def fit_ensemble_ours(work, *folders):
    prepare({record: [Segments()] for record in records_of(work, *folders)}, Cache())
    seconds = timed(fit, new_config("ensemble", work, folders, ENSEMBLE))
    return {"seconds": seconds, "batch_size": ENSEMBLE[0], "steps": ENSEMBLE[2]}


def fit_ensemble_plain(work, *folders):
    data = AntiSpoofingData([str(work / folder) for folder in folders])
    start, model = time.perf_counter(), new_model("ensemble")
    folds = [dumps_of(work, fold) for fold in model.assign_folds(data)]
    dev = dumps_of(work, data.splits.dev)
    plain_training.fit_ensemble(model, folds, dev, ENSEMBLE[0], ENSEMBLE[2], WORKERS)
    torch.save(model.state_dict(), work / "plain.pt")
    return {"seconds": time.perf_counter() - start}


def predict(score, work, folders):
    paths = {folder: records_of(work, folder)[0].files[0] for folder in folders}
    score(paths[folders[-1]])  # Loads the face detector and warms the kernels.
    times = {folder: timed(score, path) for folder, path in paths.items()}
    return {"seconds": sum(times.values()), "clips": times}


def predict_ours(work, recipe, *folders):
    detector = Detector(new_model(recipe).to(plain_training.DEVICE))
    return predict(lambda path: float(detector(path).score), work, folders)  # None would raise.


def predict_plain(work, recipe, *folders):
    cv2.setNumThreads(-1)  # Importing our models turned OpenCV's threads off.
    model = new_model(recipe).to(plain_training.DEVICE).eval()
    return predict(lambda path: plain_prediction.score(model, path), work, folders)


def export_small(work):
    """Untrained, it gets a threshold and dev scores as wide as a trained one's, to allow int8."""
    model = new_model("recommended_small")
    model.threshold = 0.0
    model.training_record.dev = {"": Scores(np.array([-3.0, 3.0]), np.array([False, True]))}
    return {"precision": export(model, work / "model.onnx").precision}


def predict_frame_plain(work, video):
    cv2.setNumThreads(-1)
    model = new_model("recommended_small").to(plain_training.DEVICE).eval()
    return {"seconds": seconds_a_frame(partial(plain_prediction.score_frame, model), Path(video))}
