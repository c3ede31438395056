"""The versions that produced a result."""

import platform
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2

from lightning_fas import __version__

PACKAGES = ("torch", "pytorch-lightning", "timm", "kornia", "numpy", "pillow")


def provenance() -> dict[str, Any]:
    versions = {"lightning-fas": __version__} | {name: version(name) for name in PACKAGES}
    versions |= {"opencv": cv2.__version__, "python": platform.python_version()}
    return {"versions": versions, "git_commit": _commit()}


def _commit() -> str | None:
    """Ours, when run from a checkout; never that of a project that we are installed in."""
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    done = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    return done.stdout.strip() or None
