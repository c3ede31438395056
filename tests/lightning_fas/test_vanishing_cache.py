"""Deleting cache entries at any moment changes no score."""

import json
import random
import shutil
import threading
from contextlib import contextmanager, suppress

import pytest

from data_modules.cache.folder import cache_folder, cached_files, delete
from data_modules.catalog import Catalog
from lightning_fas.cli import main
from tests.conftest import TINY

FROZEN = {"backbone": "mobilenetv3_small_100.lamb_in1k", "pretrained": True, "pooling": "mean"}
FROZEN |= {"tuning": "frozen", "cached_copies": 1, "layers": [1]}


@contextmanager
def deletions(seed):
    """Removes some entries, or clears or deletes the whole cache, at seeded moments."""
    chance, done, folder, count = random.Random(seed), threading.Event(), cache_folder(), []

    def vandalise():
        while not done.wait(chance.uniform(0.02, 0.5)):
            with suppress(OSError):
                files, kind = sorted(cached_files(folder)), chance.random()
                count.append(len(files))
                if kind < 0.1:
                    shutil.rmtree(folder)
                delete(folder, [file for file in files if kind < 0.25 or chance.random() < 0.3])

    (thread := threading.Thread(target=vandalise)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert any(count)


@pytest.fixture(scope="module")
def run(corpus, tmp_path_factory):
    """Runs one kind of model on a few videos, and returns the score files."""
    root = tmp_path_factory.mktemp("few")
    for name, count in (("C", 16), ("M", 8)):
        records = sorted(Catalog(corpus).open(name).records, key=lambda r: r.subject)[:count]
        rows = [f"{record.files[0]},{record.label}" for record in records]
        (root / f"{name}.csv").write_text("\n".join(["path,label", *rows]))
    small = {"recommended": FROZEN, "ensemble": {"folds": 2}}

    def run(name, command):
        out = tmp_path_factory.mktemp("run")
        own = {
            "fit": ["-c", TINY[name], "--data.sources", "[C.csv]", "--data.target", "M.csv"],
            "protocol": ["--recipes", TINY[name], "--cells", "[{sources: [C.csv], target: M.csv}]"],
        }
        changes = [
            f"--model.{key}={json.dumps(value).strip(chr(34))}"
            for key, value in small.get(name, {}).items()
        ]
        assert (
            main([command, *own[command], *changes, f"--data.root={root}", f"--run_dir={out}"]) == 0
        )
        return [file.read_text() for file in sorted(out.rglob("scores-*.csv"))]

    return run


@pytest.mark.parametrize("seed", range(len(TINY)))
def test_scores_are_those_of_an_undisturbed_run(run, seed, tmp_path, monkeypatch):
    name, command = list(TINY)[seed % len(TINY)], ("fit", "protocol")[seed % 3 % 2]
    expected = run(name, command)
    monkeypatch.setenv("FAS_CACHE", str(tmp_path))
    with deletions(seed):
        assert run(name, command) == expected and len(expected) == 2
