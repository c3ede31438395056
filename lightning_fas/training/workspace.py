"""What the runs of one command share: stages, datasets, and what is known of the cache."""

import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from data_modules.cache.preparation import Preparation
from data_modules.cache.store import Cache
from data_modules.catalog import Catalog
from data_modules.catalog.lookup import Surveys
from data_modules.datamodule import CLASS_SETTINGS, AntiSpoofingData
from data_modules.storage.digests import digest_of
from data_modules.storage.files import BusyError, owned
from lightning_fas.modules.building import build
from lightning_fas.runs.folder import IDENTITY, STAGES, RunFolder

HASH = "[0-9a-f]" * 12


def new_data(settings: Mapping[str, Any]) -> AntiSpoofingData:
    """This imports the classes that `settings` name."""
    classes = {n: build(base, settings[n]) for n, base in CLASS_SETTINGS.items() if settings.get(n)}
    return AntiSpoofingData(**{**settings, **classes})


@dataclass
class Workspace:
    """`folder` is a run's, or a grid's."""

    folder: Path
    started: float = field(default_factory=time.time)
    preparation: Preparation = field(default_factory=lambda: Preparation(Cache()))
    _surveys: Surveys = field(default_factory=dict)
    _catalogs: dict[str, Catalog] = field(default_factory=dict)

    @property
    def stages(self) -> Path:
        return self.folder / STAGES

    def data(self, settings: Mapping[str, Any]) -> AntiSpoofingData:
        data = new_data(settings)
        data.catalog.surveys, data.preparation = self._surveys, self.preparation
        # Recipes share a cell's records, of which CelebA-Spoof has half a million.
        key = digest_of([settings.get(n) for n in ("sources", "target", "root", "annotations")])
        data.catalog = self._catalogs.setdefault(key, data.catalog)
        return data

    def remove_unused_stages(self) -> None:
        """Delete the stages that no run in the folder lists, as its settings have changed."""
        # A run lists its stages before it makes them, so none that is in use is missed.
        places = list(self.stages.glob(f"{HASH}/*-{HASH}"))
        runs = (file.parent for file in self.folder.rglob(IDENTITY))
        lists = (RunFolder(run).stage_names() for run in runs)
        used = {self.stages / name for names in lists for name in names}
        for place in set(places) - used:
            with suppress(BusyError), owned(place, wait=False):
                shutil.rmtree(place, ignore_errors=True)
            with suppress(OSError):  # It still holds other stages.
                place.parent.rmdir()
