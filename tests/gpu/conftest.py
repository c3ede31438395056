"""The options with which `make gpu-check` turns these tests on."""

from pathlib import Path

import pytest
import torch

from data_modules.devices import gpu_problem
from tests.gpu.report import Report


def pytest_addoption(parser):
    parser.addoption("--gpu-report", type=Path, help="run the CUDA tests, and report to this file")
    parser.addoption(
        "--rehearse", action="store_true", help="run them on the CPU, with the small recipes"
    )


def pytest_configure(config):
    if not (path := config.getoption("gpu_report")):
        return
    device = torch.device("cpu" if config.getoption("rehearse") else "cuda")
    if device.type == "cuda" and ((problem := gpu_problem()) or not torch.cuda.is_available()):
        pytest.exit(problem or "This check needs an NVIDIA GPU, and none is visible.", 1)
    config.pluginmanager.register(Report(path, device), "gpu-report")


@pytest.fixture(scope="session", autouse=True)
def device(pytestconfig):
    if not (report := pytestconfig.pluginmanager.get_plugin("gpu-report")):
        pytest.skip("run by make gpu-check")
    return report.device
