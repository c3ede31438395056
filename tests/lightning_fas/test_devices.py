"""Which device is chosen, and what a user is told. Cards and drivers are simulated."""

import json
import multiprocessing
import os
import socket
import time

import pytest
import torch
from lightning_fabric.accelerators import MPSAccelerator
from pytorch_lightning import Trainer
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy

from data_modules import devices
from data_modules.cache.preparation import prepare
from data_modules.cache.store import Cache
from data_modules.catalog import Catalog
from data_modules.errors import InputError
from data_modules.faces import FaceCrops
from lightning_fas.training.config import load_config
from lightning_fas.training.trainers import new_trainer
from tests.gpu.report import Report
from tests.lightning_fas.small_models import Own, small_cnn

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]


@pytest.fixture(autouse=True)
def _no_card(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv(devices.VISIBLE, raising=False)
    devices.default_device.cache_clear()
    yield
    devices.default_device.cache_clear()


@pytest.fixture
def nvidia_smi(tmp_path):
    def install(answer, code=0):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{answer}'\nexit {code}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


def trainer_for(accelerator):
    settings = load_config("resnet18", trainer={"accelerator": accelerator}).settings
    return new_trainer(settings["trainer"], "")


@pytest.mark.parametrize(
    ("cuda", "remedy"), [(None, "a CUDA build"), ("13.0", "Update the driver")]
)
def test_a_card_that_torch_cannot_start_is_named_with_the_remedy(
    nvidia_smi, monkeypatch, cuda, remedy
):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    assert devices.gpu_problem() is None
    nvidia_smi("Tesla T4, 535.104.05")
    with pytest.raises(InputError, match=f"Tesla T4.*{remedy}"):
        trainer_for("gpu")
    monkeypatch.setenv(devices.VISIBLE, "")
    assert devices.gpu_problem() is None


def test_a_card_without_a_driver_is_found_unless_a_scheduler_withholds_it(nvidia_smi, tmp_path):
    (card := tmp_path / "pci" / "0").mkdir(parents=True)
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030200\n")
    assert "Install the driver" in devices.gpu_problem()
    nvidia_smi("No devices were found", 6)
    assert devices.gpu_problem() is None


@pytest.mark.parametrize(
    ("card", "built", "remedy"),
    [
        ((7, 0), CUDA_13, "an older CUDA"),
        ((8, 9), CUDA_13, None),
        ((13, 0), CUDA_13, None),
        ((12, 0), ["sm_70", "sm_90"], "a newer CUDA"),
    ],
)
def test_a_card_is_used_only_if_the_build_has_code_for_it(monkeypatch, card, built, remedy):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "card")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    assert devices.default_device().type == ("cpu" if remedy else "cuda")
    assert remedy is None or remedy in devices.gpu_problem()


def test_a_run_says_once_what_it_uses_and_records_it(cli, fit_args, nvidia_smi, tmp_path):
    nvidia_smi("Tesla T4, 535.104.05")
    run = tmp_path / "run"
    said = cli(*fit_args("multi_branch", run, "--trainer.accelerator", "auto")).err
    assert said.count("The GPU is not used") == 1
    assert said.count("Training on the CPU, with precision 32-true.") == 1
    result = json.loads((run / "result.json").read_text())
    facts = [result[key] for key in ("device", "precision", "scoring_device")]
    assert facts == ["cpu", "32-true", "cpu"]
    assert cli("test", "--ckpt_path", run / "model.ckpt").err.count("Scoring on the CPU") == 1


def test_apples_mps_is_neither_chosen_nor_trained_on(monkeypatch):
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    assert trainer_for("auto").strategy.root_device.type == "cpu"
    own = Trainer(strategy=SingleDeviceStrategy("mps", CPUAccelerator()), logger=False, max_steps=1)
    with pytest.raises(InputError, match="wrong gradients"):
        own.fit(Own(small_cnn()))


def test_a_script_without_a_main_guard_is_told_so_and_no_video_is_blamed(corpus, monkeypatch):
    required = {record: [FaceCrops(17)] for record in Catalog(corpus).open("C").records[:2]}
    monkeypatch.setattr("torch.utils.data._utils.worker._worker_loop", die_at_start)
    with pytest.raises(InputError, match=r"no video is at fault.*__main__"):
        prepare(required, Cache(), 2)
    monkeypatch.setattr(multiprocessing.current_process(), "_inheriting", True, raising=False)
    with pytest.raises(InputError, match=r"^A script.*__main__"):
        prepare(required, Cache(), 0)


def die_at_start(*_):
    time.sleep(0.5)
    os._exit(1)


def test_the_gpu_report_holds_a_failure_but_no_user_machine_or_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", "/home/u7")
    monkeypatch.setenv("LOGNAME", "u7")
    text = f"/home/u7/.cache, /tmp/pytest-of-u7/a and /scratch/u7_runs on {socket.gethostname()}"
    failure = pytest.TestReport("a.py::test_it", ("a.py", 1, "test_it"), {}, "failed", text, "call")
    Report(tmp_path / "report.md", torch.device("cpu")).pytest_runtest_logreport(failure)
    written = (tmp_path / "report.md").read_text()
    assert "| it | failed |" in written
    assert "~/.cache, /tmp/pytest-of-USER/a and /scratch/USER_runs on HOST" in written
