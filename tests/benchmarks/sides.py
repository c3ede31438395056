"""Each piece of work, done our way and the plain way. A call times one, imports left out."""

import os
import tempfile
import time
from pathlib import Path

import cv2
import torch
from pytorch_lightning import Callback
from scipy import spatial  # noqa: F401

from data_modules.cache import Cache
from data_modules.catalog import Catalog
from data_modules.depth import DepthMaps
from data_modules.faces import FaceCrops
from data_modules.preparation import prepare, usable_cores
from data_modules.segments import Segments
from lightning_fas import Detector
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.building import build
from lightning_fas.training.config import load_config
from lightning_fas.training.experiment import Experiment, fit
from lightning_fas.training.stacking import assign_folds
from tests.benchmarks import plain_prediction, plain_preparation, plain_training

ON_GPU = torch.cuda.is_available()
WORKERS = min(8, usable_cores())
# Batch size, steps to warm up, and timed steps. A GPU gets the papers' batches.
MULTI_BRANCH = (25, 10, 60) if ON_GPU else (8, 1, 3)
ENSEMBLE = (32, 0, 150) if ON_GPU else (16, 0, 6)
UNTRAINED = {"pretrained": False}  # The same arithmetic, with no download.


def timed(work, *args):
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def records_of(folder):
    return Catalog().open(str(folder)).records


def new_config(recipe, datasets, work, plan, model=(), **trainer):
    batch_size, warm_up, steps = plan
    data = {"sources": datasets, "batch_size": batch_size, "epoch_steps": warm_up + steps}
    return load_config(
        recipe,
        model={"init_args": UNTRAINED | dict(model)},
        data=data,
        trainer={"max_steps": warm_up + steps, "enable_progress_bar": False, **trainer},
        run_dir=work / recipe,
    )


def new_model(recipe):
    changes = UNTRAINED | ({"cached_copies": None} if "recommended" in recipe else {})
    torch.manual_seed(0)
    settings = load_config(recipe, model={"init_args": changes}).settings["model"]
    return build(AntiSpoofingModule, settings)


def prepare_ours(work, folder, matcher):
    """Each call starts from an empty cache."""
    os.environ["FAS_CACHE"] = tempfile.mkdtemp(dir=work)
    crops, records = FaceCrops(), records_of(folder)
    products = [crops, Segments(matcher=matcher), DepthMaps(crops)]
    wishes = {record: products[: 2 + record.is_live] for record in records}
    return {"seconds": timed(prepare, wishes, Cache())}


def prepare_plain(work, folder):
    paths = [record.files[0] for record in records_of(folder)]
    out = work / "dumps" / folder.parent.name
    return {"seconds": timed(plain_preparation.dump_videos, paths, out, usable_cores())}


class TimeIsUp(Exception):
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
            waits = trainer.profiler.recorded_durations[
                "[_TrainingEpochLoop].train_dataloader_next"
            ]
            raise TimeIsUp({"seconds": seconds, "data_wait": sum(waits[warm_up:]) / seconds})


def train_multi_branch_ours(work, datasets):
    watch = [{"class_path": f"{__name__}.Stopwatch"}]
    try:
        fit(
            new_config(
                "multi_branch", datasets, work, MULTI_BRANCH, callbacks=watch, profiler="simple"
            )
        )
    except TimeIsUp as stop:
        return stop.args[0] | {"batch_size": MULTI_BRANCH[0], "steps": MULTI_BRANCH[2]}


def dumps_of(work, records):
    return [work / "dumps" / r.root.parent.name / Path(r.path).stem for r in records]


def train_multi_branch_plain(work, datasets):
    batch_size, warm_up, steps = MULTI_BRANCH
    folders = dumps_of(work, [record for folder in datasets for record in records_of(folder)])
    ends = plain_training.train_multi_branch(
        new_model("multi_branch"), folders, batch_size, warm_up + steps, WORKERS
    )
    return {"seconds": ends[-1] - ends[warm_up - 1]}


def fit_ensemble_ours(work, datasets):
    config = new_config("ensemble", datasets, work, ENSEMBLE)
    wishes = {record: [Segments()] for folder in datasets for record in records_of(folder)}
    prepare(wishes, Cache())
    return {"seconds": timed(fit, config), "batch_size": ENSEMBLE[0], "steps": ENSEMBLE[2]}


def fit_ensemble_plain(work, datasets):
    data = Experiment(new_config("ensemble", datasets, work, ENSEMBLE)).data
    start, model = time.perf_counter(), new_model("ensemble")
    fold_of = assign_folds(model, data, data.splits.train)
    folds = [dumps_of(work, [r for r in fold_of if fold_of[r] == k]) for k in range(model.folds)]
    dev = dumps_of(work, data.splits.dev)
    plain_training.fit_ensemble(model, folds, dev, ENSEMBLE[0], ENSEMBLE[2], WORKERS)
    torch.save(model.state_dict(), work / "plain.pt")
    return {"seconds": time.perf_counter() - start}


def predict(score, paths):
    score(paths[-1])  # Loads the detector and warms the kernels.
    return {"seconds": sum(times := [timed(score, path) for path in paths]), "each": times}


def predict_ours(work, recipe, paths):
    return predict(Detector(new_model(recipe).to(plain_training.DEVICE)), paths)


def predict_plain(work, recipe, paths):
    cv2.setNumThreads(-1)  # Importing our models turned OpenCV's threads off.
    model = new_model(recipe).to(plain_training.DEVICE).eval()
    return predict(lambda path: plain_prediction.score(model, path), paths)
