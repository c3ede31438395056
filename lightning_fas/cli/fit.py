"""fit, test, validate and calibrate: the commands that run a Trainer."""

import logging
from pathlib import Path
from typing import Any

from data_modules.errors import InputError
from lightning_fas.cli import COMMANDS, add_model_arguments
from lightning_fas.evaluation.calibration import Target, describe_calibration
from lightning_fas.evaluation.summary import SIMULATED_NOTICE
from lightning_fas.reporting.outcome import describe_outcome
from lightning_fas.reporting.report import ensure_report
from lightning_fas.runs.folder import MODEL, RESULT, RunFolder
from lightning_fas.runs.model_file import load_model, save_model
from lightning_fas.runs.saved import SavedRun
from lightning_fas.training import experiment
from lightning_fas.training.config import (
    data_settings,
    folder_name,
    new_parser,
    parse,
    parse_config,
)
from lightning_fas.training.ranks import connected
from lightning_fas.training.testing import Tester, check_destination
from lightning_fas.training.trainers import is_main_process

log = logging.getLogger(__name__)


def fit(args: list[str]) -> None:
    config = parse_config(args)
    result = experiment.fit(config)
    if is_main_process():
        _conclude(SavedRun(config.run_dir, result), config.run_dir / MODEL)


def _conclude(run: SavedRun, model: Path) -> None:
    report = ensure_report(run.folder)
    print(describe_outcome(run, model))
    files = " and ".join(str(file) for file in (report, run.folder / RESULT) if file)
    print(f"All other figures are in {files}.", flush=True)


def test(args: list[str], command: str = "test") -> None:
    parser = new_parser(command, f"{COMMANDS[command]}. Data options default to the model's own.")
    add_model_arguments(parser)
    parser.add_argument("--run_dir", type=str, help="By default a folder beside the model.")
    options = parse(parser, args)[0]
    model = load_model(options["ckpt_path"], options["trust"])
    data = data_settings(parser, args, model)
    name = f"test-{Path(data['target'] or '').name}" if command == "test" else command
    run_dir = Path(options["run_dir"] or Path(options["ckpt_path"]).parent / folder_name(name))
    with connected(options["trainer"]):
        score = getattr(Tester(model, data, options["trainer"]), command)
        result = score(RunFolder(run_dir.expanduser()))
    if is_main_process():
        _conclude(SavedRun(run_dir.expanduser(), result), Path(options["ckpt_path"]).expanduser())


def validate(args: list[str]) -> None:
    test(args, "validate")


def calibrate(args: list[str]) -> None:
    purpose = f"{COMMANDS['calibrate']}, from its dev scores or from --data.target."
    parser = new_parser("calibrate", purpose)
    add_model_arguments(parser)
    parser.add_argument("--apcer", type=str, help="Of the worst attack type: 0.01 or 1%%.")
    parser.add_argument("--bpcer", type=str, help="Of live videos, in place of --apcer.")
    parser.add_argument("--out", type=str, required=True, help="The new model file.")
    options = parse(parser, args)[0]
    target, out = _target(options), Path(options["out"]).expanduser()
    model = load_model(options["ckpt_path"], options["trust"])
    check_destination(out, Path(options["ckpt_path"]))
    if options["data"]["target"] is None and any(arg.startswith("--data.") for arg in args):
        raise InputError("Name the new data with --data.target, or give no --data option.")
    data = data_settings(parser, args, model) | {"target": options["data"]["target"]}
    with connected(options["trainer"]):
        Tester(model, data, options["trainer"]).calibrate(target)
    if is_main_process():
        save_model(model, out)
        record = model.training_record.training["calibration"]
        print(*[SIMULATED_NOTICE] * record["simulated"], describe_calibration(record), sep="\n")
        log.info(f"{out} is set for {target} on {record['data']}.")


def _target(options: dict[str, Any]) -> Target:
    if (options["apcer"] is None) == (options["bpcer"] is None):
        raise InputError("Give either --apcer or --bpcer, as in --apcer 1%.")
    if options["apcer"] is None:
        return Target.parse("bpcer", options["bpcer"])
    return Target.parse("apcer", options["apcer"])
