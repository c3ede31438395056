"""fit, test and validate."""

import logging
from pathlib import Path

from lightning_fas.cli import COMMANDS, add_model_arguments
from lightning_fas.evaluation.summary import describe
from lightning_fas.reporting.report import ensure_report
from lightning_fas.runs.model_file import load_model
from lightning_fas.training import experiment
from lightning_fas.training.config import (
    data_settings,
    folder_name,
    new_parser,
    parse,
    parse_config,
)
from lightning_fas.training.ranks import connected
from lightning_fas.training.testing import score_dev, score_target
from lightning_fas.training.trainers import is_main_process

log = logging.getLogger(__name__)


def fit(args: list[str]) -> None:
    config = parse_config(args)
    result = experiment.fit(config)
    if is_main_process():
        print(describe(result), flush=True)
        log.info(f"The model and its results are in {config.run_dir}.")
        ensure_report(config.run_dir)


def test(args: list[str], command: str = "test") -> None:
    parser = new_parser(command, f"{COMMANDS[command]}. Data options default to the model's own.")
    add_model_arguments(parser)
    parser.add_argument("--run_dir", type=str, help="By default a folder beside the model.")
    options = parse(parser, args)[0]
    model = load_model(options["ckpt_path"], options["trust"])
    data = data_settings(parser, args, model)
    name = f"test-{Path(data['target'] or '').name}" if command == "test" else command
    run_dir = Path(options["run_dir"] or Path(options["ckpt_path"]).parent / folder_name(name))
    score = score_target if command == "test" else score_dev
    with connected(options["trainer"]):
        result = score(model, run_dir.expanduser(), data, options["trainer"])
    if is_main_process():
        print(describe(result), flush=True)
        log.info(f"The results are in {run_dir}.")
        ensure_report(run_dir.expanduser())


def validate(args: list[str]) -> None:
    test(args, "validate")
