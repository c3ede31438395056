"""Without network, training uses the folder that download filled, or lists all that is missing."""

import socket

import pytest
from huggingface_hub import constants

from data_modules.errors import InputError
from data_modules.storage import downloads
from lightning_fas.networks.backbone import Backbone

MOBILENET = "mobilenetv3_small_100.lamb_in1k"
PRETRAINED = ("--model.pretrained", "true", "--model.backbone", MOBILENET)


@pytest.fixture
def disconnect(monkeypatch):
    """Points the hub and pip at a local port that refuses, or that accepts and never answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{port.getsockname()[1]}"

        def point(silent=False):
            if silent:
                port.listen()
                monkeypatch.setattr(downloads, "PATIENCE", 0.3)
            monkeypatch.setattr(constants, "ENDPOINT", address)
            monkeypatch.setenv("PIP_INDEX_URL", address)
            for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
                monkeypatch.delenv(name, raising=False)

        yield point


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.setenv("FAS_MODELS", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.mark.parametrize("silent", [False, True])
def test_fit_lists_every_missing_model(cli, fit_args, models, disconnect, tmp_path, silent):
    disconnect(silent)
    error = cli(*fit_args("multi_branch", tmp_path / "run", *PRETRAINED), fails=True).err
    assert error.count("error:") == 1
    assert all(part in error for part in (MOBILENET, "face mesh", str(models), "$FAS_MODELS"))


@pytest.mark.parametrize("command", ["download", "protocol"])
def test_one_message_lists_the_models_of_a_whole_grid(cli, corpus, models, disconnect, command):
    disconnect(silent=True)
    recipes = "{recipes: [multi_branch_small, resnet18], leave_one_out: [M, C]}"
    (grid := models.with_name("grid.yaml")).write_text(recipes)
    out = ["--run_dir", models.with_name("grid")] if command == "protocol" else []
    error = cli(command, "-c", grid, "--data.root", corpus, *out, fails=True).err
    named = (MOBILENET, "resnet18.tv_in1k", "face mesh", "cannot be downloaded")
    assert [error.count(name) for name in named] == [1] * 4


def test_download_fills_one_folder_that_serves_offline(cli, models, disconnect, monkeypatch):
    options = ("download", "-c", "resnet18", *PRETRAINED)
    assert cli(*options).out.startswith(str(models))
    moved = models.rename(models.with_name("moved"))
    assert not any(path.is_symlink() for path in moved.rglob("*"))
    monkeypatch.setenv("FAS_MODELS", str(moved))
    disconnect()
    Backbone(MOBILENET).load_pretrained()
    (file,) = moved.rglob("*.safetensors")
    file.write_bytes(file.read_bytes()[:99_999])
    with pytest.raises(InputError, match="Delete or replace it"):
        Backbone(MOBILENET).load_pretrained()
