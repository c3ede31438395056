"""The device that work runs on unless the user names one, and why it is not the machine's GPU."""

import logging
import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

log = logging.getLogger(__name__)

VISIBLE = "CUDA_VISIBLE_DEVICES"
BUILDS = "https://pytorch.org/get-started/locally/"
PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA, DISPLAY_CLASS = "0x10de", "0x03"


@cache
def default_device() -> torch.device:
    """An NVIDIA GPU if torch can use it, and otherwise the CPU. Never Apple's MPS."""
    if problem := gpu_problem():
        log.warning(f"The GPU is not used. {problem}")
    return torch.device("cuda" if torch.cuda.is_available() and not problem else "cpu")


def device_name(device: torch.device) -> str:
    """The card's model, or else the kind of device, such as `cpu`."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def gpu_problem(index: int = 0) -> str | None:
    """Why torch cannot use this machine's NVIDIA card, and the remedy. None if it has no card."""
    if torch.cuda.is_available():
        return None if torch.version.hip else _missing_kernels(index)
    if os.environ.get(VISIBLE) in ("", "-1"):  # It was hidden on purpose.
        return None
    try:
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return _missing_driver()
    if answer.returncode:  # A scheduler's job without a GPU is told that there are no devices.
        return None if "No devices" in answer.stdout else _missing_driver()
    card, _, driver = answer.stdout.partition("\n")[0].rpartition(", ")
    if not torch.version.cuda:
        return (
            f"This machine has a GPU ({card}), but torch {torch.__version__} was built without "
            f"CUDA. Install a CUDA build of torch and torchvision: {BUILDS}"
        )
    chosen = f" and {VISIBLE}={os.environ[VISIBLE]}" if VISIBLE in os.environ else ""
    return (
        f"This machine has a GPU ({card}), but torch {torch.__version__} cannot start CUDA "
        f"{torch.version.cuda} with driver {driver}{chosen}. Update the driver, or install torch "
        f"and torchvision built for an older CUDA: {BUILDS}"
    )


def _missing_kernels(index: int) -> str | None:
    """torch calls such a card available, and fails at the first operation on it."""
    card, built = torch.cuda.get_device_capability(index), []
    for target in torch.cuda.get_arch_list():  # Such as sm_86, sm_90a or compute_120.
        kind, _, number = target.partition("_")
        built.append(version := divmod(int(number.rstrip("af")), 10))
        # Machine code runs within its generation, and PTX on every later card too.
        if version <= card and (kind == "compute" or version[0] == card[0]):
            return None
    if not built:
        return None
    return (
        f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)} "
        f"(compute capability {card[0]}.{card[1]}). Choose another card with {VISIBLE}, or install "
        f"torch and torchvision built for {'an older' if card < max(built) else 'a newer'} CUDA: "
        f"{BUILDS}"
    )


def _missing_driver() -> str | None:
    for device in PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith(NVIDIA) and kind.startswith(DISPLAY_CLASS):
                return (
                    "This machine has an NVIDIA card, but no driver answers. Install the driver "
                    "and restart, or start your container with --gpus all."
                )
    return None
