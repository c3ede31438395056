"""What a checkpoint holds beside the weights: plain values, safe to take from a stranger."""

import errno
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pytorch_lightning
import torch

from data_modules.catalog.records import DEV, TRAIN
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError, check_version
from data_modules.storage.files import atomic
from lightning_fas.evaluation.metrics import Scores
from lightning_fas.modules.leaks import Seen

FORMAT_VERSION = 2
CONTENT = {
    "threshold": float,
    "dev_is_live": torch.Tensor,
    **dict.fromkeys(("state_dict", "config", "dev_scores", "training"), dict),
    **dict.fromkeys(("dev_attack_types", "seen", "calibrated_on"), list),
}
NO_SCORES = Scores(np.empty(0), np.empty(0, bool), np.empty(0, str))


@dataclass
class TrainingRecord:
    """What is needed to judge a trained model and to use it again."""

    config: dict[str, Any] = field(default_factory=dict)
    """The settings of its run; `model` and `data` there include the preprocessing."""
    training: dict[str, Any] = field(default_factory=dict)
    """What result.json says of the training, and under `calibration` of a threshold set later."""
    dev: dict[str, Scores] = field(default_factory=dict)
    """Dev scores of the model, under "", and of each of its parts. No names are kept."""
    seen: list[Seen] = field(default_factory=list)
    """Its training, dev and calibration videos, on which it is never tested."""

    @property
    def stages(self) -> dict[str, dict[str, Any]]:
        """Each stage's history and best step."""
        return self.training.setdefault("stages", {})

    @property
    def new_camera(self) -> dict[str, Any]:
        """The errors to expect on a new camera, if the method estimates them."""
        return self.training.get("new_camera", {})

    @new_camera.setter
    def new_camera(self, estimate: dict[str, Any]) -> None:
        self.training.pop("new_camera", None)
        self.training |= {"new_camera": estimate} if estimate else {}

    def add_training(self, data: AntiSpoofingData) -> None:
        """Start on `data`. What an earlier training has seen stays on the record."""
        train, dev = data.usable(TRAIN), data.usable(DEV)
        seen = [Seen.of(source, (*train, *dev)) for source in data.sources]
        self.seen = list(dict.fromkeys([*self.seen, *seen]))
        simulated = self.training.get("simulated") or any(s.simulated for s in data.sources)
        self.config, self.dev = {"data": data.portable_settings()}, {}
        self.training = {
            "seed": torch.initial_seed(),
            "sources": [source.name for source in data.sources],
            "simulated": simulated,
            "complete_benchmarks": len(self.seen) == len(seen)
            and all(source.complete for source in data.sources),
            "split": data.splits.rule,
            "train_videos": len(set(train) - set(dev)),
            "dev_videos": len(dev),
        }

    def to_checkpoint(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "config": dict(self.config),
            "training": dict(self.training),
            **pack_scores(self.dev),
            "seen": sorted({digest for each in self.seen for digest in each.videos}),
            "calibrated_on": sorted({d for e in self.seen if e.calibration for d in e.videos}),
            "seen_datasets": [asdict(each) for each in self.seen],
        }

    @classmethod
    def from_checkpoint(cls, content: dict[str, Any]) -> "TrainingRecord":
        seen = [Seen(**each) for each in content["seen_datasets"]]
        return cls(content["config"], content["training"], unpack_scores(content), seen)


def pack_scores(dev: dict[str, Scores]) -> dict[str, Any]:
    whole = dev.get("", NO_SCORES)
    return {
        "dev_scores": {name: torch.tensor(part.values) for name, part in dev.items()},
        "dev_is_live": torch.tensor(whole.is_live),
        "dev_attack_types": np.asarray(whole.attack_types).tolist(),
    }


def unpack_scores(content: dict[str, Any]) -> dict[str, Scores]:
    is_live, types = content["dev_is_live"].cpu().numpy(), np.array(content["dev_attack_types"])
    parts = content["dev_scores"].items()
    return {name: Scores(values.cpu().numpy(), is_live, types) for name, values in parts}


def plain_values(values: dict[str, Any]) -> dict[str, Any]:
    """Those of `values` that a checkpoint can hold and still be loaded safely."""
    kept = {}
    for name, value in values.items():
        with suppress(TypeError):
            kept[name] = _plain(value)
    return kept


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | PurePath):
        return value.item() if isinstance(value, np.generic) else str(value)
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if isinstance(value, dict):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(value)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A model's checkpoint of any release, in today's format."""
    content = read_tensors(path) or {}
    if not isinstance(version := content.get("format_version"), int):
        raise damaged(path)
    check_version(path, version, FORMAT_VERSION)
    expected = CONTENT if version == 1 else CONTENT | {"seen_datasets": list}
    if not all(isinstance(content.get(key), kind) for key, kind in expected.items()):
        raise damaged(path)
    return _from_format_1(content) if version == 1 else content


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """It has none of Lightning's own keys, and knows videos but no subjects."""
    calibrated = set(content["calibrated_on"])
    trained = tuple(digest for digest in content["seen"] if digest not in calibrated)
    seen = Seen("", trained), Seen("", tuple(sorted(calibrated)), calibration=True)
    model = content["config"].get("model")
    return content | {
        "format_version": FORMAT_VERSION,
        "pytorch-lightning_version": pytorch_lightning.__version__,
        "hyper_parameters": model.get("init_args", {}) if isinstance(model, dict) else {},
        "seen_datasets": [asdict(each) for each in seen],
    }


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged, or is not a checkpoint of one of our models.")


def save_tensors(content: dict[str, Any], path: Path) -> None:
    # Through a Python file, a full disk is an OSError and the bytes do not depend on the name.
    with atomic(path) as temporary, temporary.open("wb") as file:
        torch.save(content, file)


def read_tensors(path: Path) -> dict[str, Any] | None:
    """None if the file is damaged. Failing to reach it is an OSError, as it may be whole."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # Unpickling stray bytes can raise anything.
        # In a cut file, torch seeks to before the start.
        if isinstance(error, OSError) and error.errno != errno.EINVAL:
            raise
        return None
