"""The estimate counts the work that a grid then does."""

import pytest

from data_modules.cache.store import Cache
from data_modules.loading.features import Extractor, Features
from lightning_fas.protocols import estimate, timing
from lightning_fas.protocols.estimate import Estimate


def test_shared_stages_and_features_count_once(cli, corpus, tiny, tmp_path, monkeypatch):
    found, encoded, describe, write = {}, [], Estimate.describe, Cache.write
    item_seconds = timing.item_seconds

    def noted_describe(self, *args):
        found.update(self.seconds)
        encoded.clear()
        return describe(self, *args)

    def noted_write(self, video, product, entry):
        encoded.append(video.count * isinstance(product, Features))
        write(self, video, product, entry)

    monkeypatch.setattr(Estimate, "describe", noted_describe)
    monkeypatch.setattr(Cache, "write", noted_write)
    monkeypatch.setattr(Extractor, "item_seconds", lambda *_: 1.0)
    monkeypatch.setattr(timing, "item_seconds", lambda *args: float(item_seconds(*args) > 0))
    monkeypatch.setattr(estimate, "RUN_SECONDS", 0)
    cells = "[{sources: [C], target: M}, {sources: [C], target: I}]"
    grid = ("--recipes", tiny["linear_probe"], "--cells", cells, "--model.layers", "[2]")
    done = cli("protocol", *grid, "--data.root", corpus, "--run_dir", tmp_path)
    assert found["encoding"] == sum(encoded) > 0
    assert found["training"] == pytest.approx(20 * 24, rel=0.02)
    scored = sum(len(f.read_text().splitlines()) - 1 for f in tmp_path.rglob("scores-*.csv"))
    assert found["scoring"] == 2 * scored and "Estimate: about" in done.err


def test_early_stopping_gives_a_longest_and_a_shortest_time():
    class Nothing:
        def pending(self, required):
            return []

    own = Estimate()
    own.seconds |= {"training": 7000.0, "scoring": 200.0}
    own.skippable = 6000.0
    assert own.describe(Nothing(), {}, None) == (
        "Estimate: at most 2.0 hours (training 1.9 hours, scoring 3 min). Early stopping may cut "
        "that to 20 min."
    )
