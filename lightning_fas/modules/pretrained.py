"""The pretrained models that training needs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from data_modules.depth.mesh import FaceMesh
from data_modules.storage.downloads import Download, fetch
from lightning_fas.modules.base import AntiSpoofingModule
from lightning_fas.modules.building import build
from lightning_fas.networks.backbone import backbones_of
from lightning_fas.networks.hub import HubWeights


def needed_by(model: AntiSpoofingModule, data: Mapping[str, Any]) -> list[Download]:
    """The model's backbones, and the face mesh unless the `data` settings bring depth maps."""
    backbones = [HubWeights.of(each.name) for each in backbones_of(model) if each.pretrained]
    mesh = [FaceMesh()] if model.inputs.depth and not data["depth_dir"] else []
    return [*backbones, *mesh]


def fetch_for(runs: Iterable[Mapping[str, Any]]) -> list[Path]:
    """Fetch for the settings of many runs at once, so that one message lists all that fails."""
    recipes = {repr(run["model"]): run for run in runs}.values()
    needs = (needed_by(build(AntiSpoofingModule, run["model"]), run["data"]) for run in recipes)
    return fetch(download for need in needs for download in need)
