"""What only a GPU can show. Weights are untrained, so that no backbone is downloaded.

The tests that start processes come first: a card in exclusive mode serves one process at a time.
"""

import gc
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback

from data_modules.errors import InputError
from lightning_fas import Detector
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.modules.probes import probes_of
from lightning_fas.reporting.explain.methods import grad_cam
from lightning_fas.training.config import CONFIGS, load_config, read_config, to_yaml
from lightning_fas.training.experiment import fit
from tests.benchmarks import __main__ as benchmarks
from tests.benchmarks.clips import write_dataset

pytestmark = pytest.mark.cuda

RECIPES = sorted(
    path.stem
    for path in CONFIGS.glob("*.yaml")
    if "model" in read_config(str(path)) and not path.stem.endswith("_small")
)
CLIPS = ((320, 240), 8, 4)
"""Frame size, frames and subjects."""
TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Two sources, and a target of other clips."""
    folder = tmp_path_factory.mktemp("clips")
    write_dataset(folder, *CLIPS)
    write_dataset(folder / "other", (288, 216), CLIPS[1], 1)
    (folder / "other" / "h264" / "manifest.csv").unlink()
    rows = [f"{f},{f.stem.rpartition('-')[2]}" for f in sorted(folder.glob("other/h264/*"))]
    (folder / "target.csv").write_text("\n".join(["path,label", *rows]))
    return folder


@pytest.fixture
def config_of(device, clips, tmp_path):
    def config(recipe, steps=2, folder="run", **trainer):
        if (
            device.type == "cpu"
            and not (CONFIGS / f"{(recipe := f'{recipe}_small')}.yaml").exists()
        ):
            pytest.skip("this recipe has no small twin")
        arguments = load_config(recipe).settings["model"]["init_args"]
        sources = [clips / "mjpeg", clips / "h264"]
        return load_config(
            recipe,
            model={"init_args": {"pretrained": False} if "pretrained" in arguments else {}},
            data={"sources": sources, "target": clips / "target.csv", "epoch_steps": 2},
            trainer={"accelerator": device.type, "max_steps": steps, **trainer},
            run_dir=tmp_path / folder,
        )

    return config


def scores_of(config):
    return read_scores(config.run_dir / "scores-test.csv").scores.values


def test_training_speed_against_the_baseline(device, tmp_path, record_property):
    benchmarks.call("set_up", tmp_path, {"vga": CLIPS})
    timed = benchmarks.train("train_multi_branch", tmp_path)
    ours, plain = (timed[side]["seconds"] for side in ("ours", "baseline"))
    record_property("train_multi_branch", f"{timed['ratio']:.2f}× ({ours:.1f} s, {plain:.1f} s)")
    record_property("waiting for data", f"{timed['ours']['data_wait']:.0%}")
    assert timed["ratio"] > 1


def test_two_ranks(device, config_of, tmp_path):
    if device.type == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("there is one card")
    config = config_of("multi_branch", devices=2)
    (file := tmp_path / "config.yaml").write_text(to_yaml(config.settings), encoding="utf-8")
    command = [sys.executable, "-m", "lightning_fas", "fit", "-c", file]
    done = subprocess.run(
        [*command, "--run_dir", config.run_dir], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert json.loads((config.run_dir / "result.json").read_text())["world_size"] == 2
    assert np.isfinite(scores_of(config)).all()


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipe(device, config_of, clips, recipe, record_property):
    """It trains at its own batch size, scores as the CPU does, and explains."""
    config = config_of(recipe)
    if device.type == "cuda":
        gc.collect()
        torch.cuda.reset_peak_memory_stats()
    result = fit(config)
    record_property("precision", result["precision"])
    if device.type == "cuda":
        record_property("peak memory", f"{torch.cuda.max_memory_allocated() >> 20} MiB")
    model, row = (
        config.run_dir / "model.ckpt",
        read_scores(config.run_dir / "scores-test.csv").rows[0],
    )
    on_cpu, on_device = (Detector.load(model, name) for name in ("cpu", device.type))
    model.unlink()  # Together they would take gigabytes.
    entry = on_cpu.extract(clips / row["test_label"])
    expected, found = on_cpu.decide(entry).score, [row["score"], on_device.decide(entry).score]
    record_property("CPU score", f"{expected:.4g}")
    record_property("difference", f"{max(abs(score - expected) for score in found):.1e}")
    assert found == pytest.approx([expected] * 2, abs=TOLERANCE, rel=TOLERANCE)
    batch = next(on_device.batches(entry.items[:1]))
    assert np.isfinite(grad_cam(probes_of(on_device.model, batch)[0])).all()


class CutOnce(Callback):
    def __init__(self):
        self.starts = []

    def on_train_start(self, trainer, module):
        self.starts.append(trainer.global_step)

    def on_train_epoch_start(self, trainer, module):
        if trainer.global_step and self.starts == [0]:
            raise InputError("cut off")


@pytest.mark.parametrize("precision", ["32-true", "16-mixed"])
def test_resuming(config_of, precision, record_property):
    """A GPU's sums vary in order, so the difference from an unbroken run is only noted."""
    whole, cut = (config_of("multi_branch", 4, name, precision=precision) for name in "ab")
    callback = CutOnce()
    with pytest.raises(InputError, match="cut off"):
        fit(cut, [callback])
    history = fit(cut, [callback])["stages"]["training"]["history"]
    assert callback.starts == [0, 2] and [epoch["step"] for epoch in history] == [2, 4]
    fit(whole)
    difference = np.abs(scores_of(cut) - scores_of(whole)).max()
    record_property("difference from an unbroken run", f"{difference:.1e}")
    assert np.isfinite(difference)
