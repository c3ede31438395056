"""Shared fixtures. Runs use tiny untrained backbones on a corpus of seven-frame clips."""

import csv
import io
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from lightning_fas.cli import main

TINY = {
    name: str(Path(__file__).parent / "configs" / f"tiny_{name}.yaml")
    for name in ("multi_branch", "ensemble", "recommended", "linear_probe")
}


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAS_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WANDB_MODE", "disabled")
        patch.setenv("WANDB_DATA_DIR", str(tmp_path_factory.mktemp("wandb")))
        yield


@pytest.fixture(autouse=True)
def _restore_environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session")
def shared():
    """Reference data that is kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is absent")
    return folder


@pytest.fixture(scope="session")
def tiny():
    """Paths of the tiny recipes, by model."""
    return TINY


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    from data_modules.demo import write_corpus

    folder = tmp_path_factory.mktemp("corpus")
    write_corpus(folder, frames=7)
    return folder


@dataclass
class Call:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. It must succeed, or with `fails=True` fail."""

    def call(*args, fails=False):
        capsys.readouterr()
        done = Call(main([str(arg) for arg in args]), *capsys.readouterr())
        assert (done.code != 0) == fails, done.err
        assert "Traceback" not in done.err
        return done

    return call


@pytest.fixture(scope="session")
def fit_args(corpus):
    """Arguments that fit a tiny model on CASIA and score MSU."""

    def args(model, run_dir, *more):
        data = ["--data.root", corpus, "--data.sources", "[C]", "--data.target", "M"]
        return [str(arg) for arg in ("fit", "-c", TINY[model], *data, "--run_dir", run_dir, *more)]

    return args


@pytest.fixture(scope="session")
def runs(fit_args, tmp_path_factory):
    """A finished run folder for each model. Copy one before changing it."""
    folders = {model: tmp_path_factory.mktemp(model) for model in TINY}
    for model, folder in folders.items():
        assert main(fit_args(model, folder)) == 0
    return folders


@pytest.fixture(params=list(TINY))
def model(request):
    return request.param
