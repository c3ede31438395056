"""An experiment's settings: parsed by Lightning's parser, then kept as plain values."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ActionConfigFile, ActionYesNo, ArgumentError
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser

from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from lightning_fas.modules import AntiSpoofingModule, Loss
from lightning_fas.tracking.session import WandbSettings
from lightning_fas.training.recipes import find_config

TRAINER_DEFAULTS = {
    "devices": 1,
    "sync_batchnorm": True,
    "num_sanity_val_steps": 0,
    "enable_checkpointing": False,
    "enable_model_summary": False,
}

_PARSER_NOISE = re.compile(r"Does not validate|Subtypes:|Errors:|Given value|.*'NoneType'>$")


@dataclass(frozen=True)
class Config:
    """`settings` is what config.yaml holds: `model`, `data`, `trainer` and so on."""

    settings: dict[str, Any]
    name: str
    run_dir: Path
    restart: bool = False


class _ConfigAction(ActionConfigFile):
    """Takes a shipped config's name as well as a path."""

    def __call__(self, parser: Any, cfg: Any, values: Any, option_string: Any = None) -> None:
        inline = values.lstrip().startswith("{")
        super().__call__(parser, cfg, values if inline else str(find_config(values)))


def new_parser(command: str, description: str) -> LightningArgumentParser:
    """A parser with `--config`, `--trainer.*` and `--data.*`."""
    parser = LightningArgumentParser(
        prog=f"python -m lightning_fas {command}", description=description, exit_on_error=False
    )
    parser.add_argument(
        "-c", "--config", action=_ConfigAction, help="A recipe's name or a YAML file; may repeat."
    )
    add_trainer_arguments(parser)
    parser.add_class_arguments(AntiSpoofingData, "data", instantiate=False)
    return parser


def add_trainer_arguments(parser: LightningArgumentParser) -> None:
    # Our samplers already divide the work between the ranks.
    skip: set[str | int] = {"use_distributed_sampler"}
    parser.add_class_arguments(
        Trainer, "trainer", skip=skip, instantiate=False, fail_untyped=False, sub_configs=True
    )
    parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})


def parse(parser: LightningArgumentParser, args: Sequence[str]) -> tuple[dict[str, Any], Any]:
    """The arguments as plain values, and as the parser's namespace."""
    try:
        parsed = parser.parse_args(list(args))
    except ArgumentError as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        lines = (line.strip(" -") for line in str(error).splitlines())
        cause = " ".join(line for line in lines if not _PARSER_NOISE.match(line))
        hint = " Write a list as '[a, b]'." if "<class 'list'>" in cause else ""
        raise InputError(f"{cause.rstrip('.')}.{hint} See {parser.prog} --help.") from None
    return json.loads(parser.dump(parsed, format="json", skip_unset=False)), parsed


@cache
def _fit_parser() -> LightningArgumentParser:
    parser = new_parser("fit", "Prepare the data, train, set the threshold and score the target.")
    parser.add_subclass_arguments(AntiSpoofingModule, "model")
    parser.add_argument("--losses", type=list[Loss], default=[], help="Added to the model's own.")
    parser.add_class_arguments(WandbSettings, "wandb")
    parser.add_argument("--seed_everything", type=int, default=0, help="The training seed.")
    parser.add_argument("--run_dir", type=str, help="By default a folder under runs/.")
    parser.add_argument("--restart", action=ActionYesNo, help="Discard the run folder's work.")
    return parser


def parse_config(args: Sequence[str]) -> Config:
    """The settings that `fit` would take from these command-line arguments."""
    settings, parsed = parse(_fit_parser(), args)
    if not settings.get("model"):
        raise InputError("Name a recipe, as in --config multi_branch_small.")
    if not 0 <= settings["seed_everything"] < 2**32:
        raise InputError("--seed_everything must be from 0 to 4294967295.")
    run_dir, restart = settings.pop("run_dir"), settings.pop("restart")
    files = [Path(str(file)).stem for file in parsed.config or () if file]
    name = files[0] if files else settings["model"]["class_path"].rpartition(".")[2]
    if run_dir is None:
        data = settings["data"]
        datasets = [*(data["sources"] or ()), *(["to", data["target"]] if data["target"] else ())]
        run_dir = Path("runs", folder_name("-".join([name, *(Path(d).name for d in datasets)])))
    return Config(settings, name, Path(run_dir).expanduser(), restart)


def load_config(recipe: str, **settings: Any) -> Config:
    """A recipe with changes: `load_config("ensemble", data={"sources": ["O"]}, run_dir="out")`."""
    return parse_config(["--config", recipe, *overlay(settings)])


def config_arguments(names: Sequence[str]) -> list[str]:
    """Command-line arguments that lay the named recipes or files over each other."""
    return [argument for name in names for argument in ("--config", name)]


def overlay(settings: Mapping[str, Any]) -> list[str]:
    """Command-line arguments that lay `settings` over what came before."""
    return ["--config", json.dumps(settings, default=str, ensure_ascii=False)] if settings else []


def to_yaml(settings: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w@+=.-]+", "_", text).strip(".")[:120] or "_"
