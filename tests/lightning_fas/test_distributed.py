"""Two CPU processes over loopback give what one gives."""

import atexit
import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from datetime import timedelta
from functools import partial
from multiprocessing.util import Finalize

import pytest
import torch
from torch import distributed
from torch.multiprocessing import start_processes
from torch.nn.parallel import DistributedDataParallel

from data_modules.transforms.augmentation import Augmentation
from lightning_fas.evaluation.score_files import read_scores
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.building import build
from lightning_fas.training import ranks
from lightning_fas.training.config import load_config
from lightning_fas.training.stages import Resumable
from tests.lightning_fas.processes import LOOPBACK, Command, launched

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback")


def losses_and_gradients(model, forward, batch):
    losses = model.losses(forward(batch), batch)
    sum(losses.values()).backward()
    gradients = {name: weight.grad for name, weight in model.named_parameters()}
    return {name: loss.detach() for name, loss in losses.items()}, gradients


def one_rank(rank, model, batch, folder):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{folder}/store", world_size=2, rank=rank)
    share = {name: values.chunk(2)[rank] for name, values in batch.items()}
    wrapped = DistributedDataParallel(model)
    torch.save(losses_and_gradients(model, wrapped, share), folder / f"{rank}.pt")


def test_losses_and_gradients_are_those_of_the_whole_batch(tiny, tmp_path):
    torch.manual_seed(0)
    model = build(AntiSpoofingModule, load_config(tiny["multi_branch"]).settings["model"]).eval()
    batch = {
        "crop": torch.randint(256, (8, 48, 48, 3), dtype=torch.uint8),
        "depth": torch.rand(8, 8, 8),
        "has_depth": torch.tensor([False, False] + [True] * 6),
        "label": torch.tensor([1.0] * 5 + [0] * 3),  # The first rank holds one class only.
        "domain": torch.tensor([0, 1] * 4),
    }
    batch = model.inputs.views(batch, Augmentation())
    start_processes(one_rank, (model, batch, tmp_path), nprocs=2, start_method="spawn")
    losses, gradients = losses_and_gradients(model, model, batch)
    (first, shared), (second, _) = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    means = {name: (first[name] + second[name]) / 2 for name in losses}
    torch.testing.assert_close(means, losses, atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(shared, gradients, atol=1e-5, rtol=1e-5)


def test_a_plain_command_starts_its_own_ranks(fit_args, runs, tmp_path):
    args = fit_args("multi_branch", tmp_path, "--trainer.devices", 2)
    # One SLURM task is a plain launch too.
    variables = LOOPBACK | {"WANDB_MODE": "offline", "SLURM_NTASKS": "1", "SLURM_PROCID": "0"}
    command = [sys.executable, "-m", "lightning_fas", *args]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | variables, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Errors on") == 1 and len(list(tmp_path.glob("wandb/offline*"))) == 1
    assert json.loads((tmp_path / "result.json").read_text())["world_size"] == 2


def on_two_ranks(launcher, args, nodes=2, code=0, **second):
    """Run a command as `launcher` would. `second` is what sets the second rank apart."""
    args = [*args, "--trainer.num_nodes", nodes, "--trainer.devices", 2 // nodes]
    first, other = launched(launcher, nodes)
    both = [Command(args, **first), Command([*args, *second.pop("more", ())], **other, **second)]
    return [rank.wait(code) for rank in both]


@pytest.mark.parametrize(
    ("launcher", "name"),
    [("torchrun", "multi_branch"), ("slurm", "ensemble"), ("by hand", "recommended")],
)
def test_two_nodes_share_neither_folder_nor_cache_and_continue_a_cut_run(
    cli, fit_args, corpus, runs, launcher, name, tmp_path
):
    files = sorted((corpus / "msu_mfsd").rglob("*.mp4"))
    rows = [f"{file},{file.parent.name}" for file in files[:4] + files[-3:]]
    (tmp_path / "manifest.csv").write_text("\n".join(["path,label", *rows]))
    folder = shutil.copytree(runs[name], tmp_path / "run")
    args = fit_args(name, folder, "--data.target", tmp_path / "manifest.csv")
    args += ["--trainer.max_steps", 3]
    cache = shutil.copytree(os.environ["FAS_CACHE"], tmp_path / "cache")
    apart = {"more": ("--run_dir", tmp_path / "elsewhere"), "FAS_CACHE": cache}
    cut = [*args, "--restart", "--trainer.max_time", "00:00:00:00"]
    assert all("max_time" in rank.err for rank in on_two_ranks(launcher, cut, code=1, **apart))
    first, second = on_two_ranks(launcher, args, **apart)
    assert "continuing from step 2" in first.err and "Errors on" in first.out
    assert (second.out, second.err) == ("", "") and not (tmp_path / "elsewhere").exists()
    assert json.loads((folder / "result.json").read_text())["world_size"] == 2
    cli("test", "--ckpt_path", folder / "model.ckpt", "--run_dir", tmp_path / "one")
    two, one = (read_scores(tmp_path / f / "scores-test.csv").scores.values for f in ("run", "one"))
    assert len(two) == 7 and two == pytest.approx(one, abs=1e-5)


def test_ranks_validate_and_run_a_grid_past_a_diverging_variant(runs, corpus, tiny, tmp_path):
    checkpoint = runs["ensemble"] / "model.ckpt"
    on_two_ranks("slurm", ["validate", "--ckpt_path", checkpoint, "--run_dir", tmp_path / "v"], 1)
    two, one = (read_scores(f / "scores-dev.csv") for f in (tmp_path / "v", runs["ensemble"]))
    assert two.scores.values == pytest.approx(one.scores.values, abs=1e-5)
    args = ["protocol", "--recipes", tiny["multi_branch"], "--data.root", corpus]
    args += ["--cells", "[{sources: [C], target: M}]", "--run_dir", tmp_path / "grid"]
    args += ["--variants", "{plain: {}, wild: {model: {learning_rate: 1.0e+30}}}"]
    args += ["--trainer.devices", 2]
    first, second = (Command(args, **variables) for variables in launched("torchrun", 1))
    assert "1 of 2 runs failed" in first.wait(1).err and not second.wait().out
    with (tmp_path / "grid" / "table.csv").open() as table:
        plain, wild = (row["status"] for row in csv.DictReader(table))
    assert plain == "ok" and "NaN" in wild


def hurry():
    ranks.GRACE = timedelta(seconds=2)


def at_first_epoch(action):
    hurry()
    Resumable.on_train_epoch_start = lambda *_: action()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def run_out_of_memory():
    raise MemoryError


def test_a_rank_with_other_data_or_settings_stops_both(fit_args, runs, tmp_path):
    args = fit_args("multi_branch", tmp_path)
    unmounted = {"more": ("--data.root", tmp_path / "unmounted"), "patch": hurry}
    first, second = on_two_ranks("slurm", args, code=1, **unmounted)
    assert "Another rank has failed" in first.err and "unmounted" in second.err
    first, _ = on_two_ranks("slurm", args, code=1, more=("--data.flip", 0))
    assert "differ in their settings" in first.err


@pytest.mark.parametrize(
    ("survivor", "victim", "code", "message"),
    [
        (os.getpid, run_out_of_memory, 1, "--data.batch_size"),
        (signal.pause, die, -signal.SIGKILL, ""),  # Stuck for good, as it would be in NCCL.
    ],
)
def test_a_rank_lost_in_training_ends_the_other(
    fit_args, runs, tmp_path, survivor, victim, code, message
):
    args = fit_args("multi_branch", tmp_path, "--trainer.num_nodes", 2)
    first, second = (
        Command(args, partial(at_first_epoch, action), **variables)
        for action, variables in zip((survivor, victim), launched("slurm"), strict=True)
    )
    assert message in second.wait(code).err and "Another rank has failed" in first.wait(1).err


@pytest.mark.parametrize("launcher", ["torchrun", "slurm"])
def test_settings_that_do_not_fit_the_launch_are_refused(cli, fit_args, launcher, tmp_path):
    args = fit_args("multi_branch", tmp_path)
    assert "MASTER_ADDR" in cli(*args, "--trainer.num_nodes", 2, fails=True).err
    os.environ.update({name: str(value) for name, value in next(launched(launcher)).items()})
    assert "started 2 processes" in cli(*args, fails=True).err


def hang_at_exit_as_nccl_may():
    hurry()
    distributed.get_backend = lambda *_: "nccl"
    atexit.register(signal.pause)
    Finalize(None, atexit._run_exitfuncs, exitpriority=0)  # A forked process would skip them.


def test_a_rank_that_has_lost_its_peer_does_not_hang_at_exit(fit_args, tmp_path):
    args = fit_args("multi_branch", tmp_path, "--trainer.num_nodes", 2)
    first, second = launched("slurm")
    survivor = Command(args, hang_at_exit_as_nccl_may, **first)
    Command([*args, "--data.root", tmp_path / "unmounted"], hurry, **second).wait(1)
    assert "Another rank has failed" in survivor.wait(-signal.SIGALRM).err
