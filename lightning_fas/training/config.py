"""An experiment's settings: read from YAML files and flags, then kept as plain values."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ActionConfigFile, ActionYesNo, ArgumentError
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.cli import LightningArgumentParser
from pytorch_lightning.loggers import Logger

from data_modules.datamodule import AntiSpoofingData, without_classes
from data_modules.errors import InputError
from data_modules.storage.digests import digest_of
from data_modules.storage.files import read_text
from lightning_fas.modules import AntiSpoofingModule, Loss
from lightning_fas.modules.building import refuse_empty_values
from lightning_fas.modules.scoring import ScoringModule
from lightning_fas.runs.folder import CONFIG
from lightning_fas.runs.identity import settings_identity
from lightning_fas.tracking.session import WandbSettings

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the folder inside the package, and a checkout beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str) -> Path:
    """A file by its path, or a shipped one by name: `ensemble`, `b`, `configs/ensemble.yaml`."""
    if (path := Path(name).expanduser()).is_file():
        return path
    stem = name.removeprefix("configs/").removesuffix(".yaml")
    folders = (CONFIGS, CONFIGS / "protocols")
    for folder in folders:
        if (path := folder / f"{stem}.yaml").is_file():
            return path
    shipped = ", ".join(sorted(path.stem for folder in folders for path in folder.glob("*.yaml")))
    raise InputError(f"There is no config '{name}'. Give a YAML file's path, or one of {shipped}.")


class _StrictLoader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would drop the first value in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the key '{repeated[0]}' is given twice. Join the two.")
        return super().construct_mapping(node, deep)


def read_config(name: str) -> dict[str, Any]:
    """The keys and values of a config. A section that was left empty is left out."""
    path = find_config(name)
    try:
        content = yaml.load(read_text(path), _StrictLoader) or {}
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as trainer: {{max_steps: 100}}.")
    return {key: value for key, value in content.items() if value is not None}


TRAINER_DEFAULTS = {
    "devices": 1,
    "sync_batchnorm": True,
    "num_sanity_val_steps": 0,
    "enable_checkpointing": False,
    "enable_model_summary": False,
}

FIT_USAGE = """%(prog)s --config RECIPE --data.sources '[A,B]' [--data.target C] ...

The options that most runs need:
  --config RECIPE         recommended_small is a good start; or another recipe, or a YAML file
  --data.sources '[A,B]'  The datasets to train on: folders, manifests, or names under --data.root
  --data.target C         The dataset to test on. It never influences the model
  --data.root FOLDER      The folder that holds the datasets
  --run_dir FOLDER        Where the model and its results go. By default a folder under runs/
  --restart               Replace the run in that folder. Without it, the run is continued
  --init_from MODEL       Fine-tune a trained model
  --seed_everything N     The training seed
  --trainer.max_steps N   How many batches to train on, at most
  --trainer.devices N     How many GPUs to use
  --data.batch_size N     Lower it if memory runs out
  --model.help NAME       List a model's own options, as in --model.help LinearProbe

Every option follows."""

_PARSER_NOISE = re.compile(r"Does not validate|Subtypes:|Errors:|Given value|.*'NoneType'>$")


@dataclass(frozen=True)
class Config:
    """`settings` is what config.yaml holds: `model`, `data`, `trainer` and so on."""

    settings: dict[str, Any]
    name: str
    run_dir: Path
    restart: bool = False
    objects: tuple[Callback | Logger, ...] = ()
    """Callbacks and loggers that were given from Python, and so are not in `settings`."""


class _ConfigAction(ActionConfigFile):
    """Takes a shipped config's name as well as a path."""

    def __call__(self, parser: Any, cfg: Any, values: Any, option_string: Any = None) -> None:
        inline = values.lstrip().startswith("{")
        super().__call__(parser, cfg, values if inline else _to_json(read_config(values)))
        cfg[self.dest][-1] = None if inline else values


def new_parser(command: str, description: str, trainer: bool = True) -> LightningArgumentParser:
    """A parser with `--config`, `--data.*` and, for a command with a `trainer`, `--trainer.*`."""
    parser = LightningArgumentParser(
        prog=f"python -m lightning_fas {command}", description=description, exit_on_error=False
    )
    parser.add_argument(
        "-c", "--config", action=_ConfigAction, help="A recipe's name or a YAML file; may repeat."
    )
    if trainer:
        add_trainer_arguments(parser)
    parser.add_class_arguments(AntiSpoofingData, "data", instantiate=False)
    return parser


def add_trainer_arguments(parser: LightningArgumentParser) -> None:
    # Our samplers divide the work between the ranks themselves.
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
    settings = json.loads(parser.dump(parsed, format="json", skip_unset=False))
    for section, kind in (("data", AntiSpoofingData), ("trainer", Trainer)):
        refuse_empty_values(kind, settings.get(section, {}), section)
    return settings, parsed


def data_settings(
    parser: LightningArgumentParser, args: Sequence[str], model: ScoringModule
) -> dict[str, Any]:
    """The `--data.*` options, whose defaults are those that `model` was trained with."""
    stored = without_classes(model.training_record.config.get("data", {}))  # ONNX has none.
    parser.set_defaults({f"data.{key}": value for key, value in stored.items()})
    return parse(parser, args)[0]["data"]


@cache
def _fit_parser() -> LightningArgumentParser:
    parser = new_parser("fit", "Prepare the data, train, set the threshold and score the target.")
    parser.usage = FIT_USAGE
    parser.add_subclass_arguments(AntiSpoofingModule, "model")
    parser.add_argument("--losses", type=list[Loss], default=[], help="Added to the model's own.")
    parser.add_class_arguments(WandbSettings, "wandb")
    parser.add_argument("--seed_everything", type=int, default=0, help="The training seed.")
    parser.add_argument(
        "--init_from", type=str, help="A trained model whose weights to start from."
    )
    parser.add_argument(
        "--observe_target",
        action=ActionYesNo(),
        nargs="?",
        help="Also score the target at each validation, to report its best epoch and the mean of "
        "its last ten as papers do. The model stays the same.",
    )
    parser.add_argument("--run_dir", type=str, help="By default a folder under runs/.")
    parser.add_argument("--restart", action=ActionYesNo, help="Replace the run folder's run.")
    return parser


def parse_config(args: Sequence[str]) -> Config:
    """The settings that `fit` would take from these command-line arguments."""
    settings, parsed = parse(_fit_parser(), args)
    if not settings.get("model"):
        raise InputError("Name a recipe, as in --config recommended_small, or a run's config.yaml.")
    if settings["seed_everything"] is None or not 0 <= settings["seed_everything"] < 2**32:
        raise InputError("--seed_everything must be from 0 to 4294967295.")
    run_dir, restart = settings.pop("run_dir"), settings.pop("restart")
    files = [str(file) for file in parsed.config or () if file]
    name = Path(files[0]).stem if files else settings["model"]["class_path"].rpartition(".")[2]
    folder = Path(run_dir).expanduser() if run_dir else _default_folder(name, settings, files[:1])
    return Config(settings, name, folder, restart)


def _default_folder(name: str, settings: dict[str, Any], recipe: Sequence[str]) -> Path:
    """Named after the recipe and the datasets, and for a variation after a hash of its settings."""
    data = settings["data"]
    datasets = [*(data["sources"] or ()), *(["to", data["target"]] if data["target"] else ())]
    plain = Path("runs", folder_name("-".join([name, *(Path(d).name for d in datasets)])))
    own = plain.with_name(f"{plain.name}-{_trial(settings)}")
    # The plain name is for the run that has it already, or else for the recipe as it stands.
    holder = [str(plain / CONFIG)] if (plain / CONFIG).exists() else recipe
    theirs = parse(_fit_parser(), config_arguments(holder))[0]
    return plain if _trial(theirs) == _trial(settings) and not own.exists() else own


def _trial(settings: Mapping[str, Any]) -> str:
    start = settings["init_from"] and str(Path(settings["init_from"]).expanduser().absolute())
    return digest_of(settings_identity(settings), settings["data"]["target_split"], start)[:8]


def load_config(recipe: str, **settings: Any) -> Config:
    """A recipe with changes: `load_config("ensemble", data={"sources": ["O"]}, run_dir="out")`.

    `trainer={"callbacks": [...], "logger": ...}` may hold objects.
    """
    trainer = dict(settings.pop("trainer", {}))
    objects: list[Callback | Logger] = []
    for key in trainer.keys() & {"callbacks", "logger"}:
        given = trainer[key] if isinstance(trainer[key], list | tuple) else [trainer[key]]
        if own := [each for each in given if isinstance(each, Callback | Logger)]:
            objects += own
            trainer[key] = [each for each in given if each not in own] or None
    config = parse_config(["--config", recipe, *overlay(settings | {"trainer": trainer})])
    return replace(config, objects=tuple(objects))


def config_arguments(names: Sequence[str]) -> list[str]:
    """Command-line arguments that lay the named recipes or files over each other."""
    return [argument for name in names for argument in ("--config", name)]


def overlay(settings: Mapping[str, Any]) -> list[str]:
    """Command-line arguments that lay `settings` over what came before."""
    return ["--config", _to_json(settings)] if settings else []


def _to_json(settings: Mapping[str, Any]) -> str:
    return json.dumps(settings, default=str, ensure_ascii=False)


def to_yaml(settings: Mapping[str, Any]) -> str:
    return yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w@+=.-]+", "_", text).strip(".")[:120] or "_"
