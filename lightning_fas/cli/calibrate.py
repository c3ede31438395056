import logging
from pathlib import Path
from typing import Any

from data_modules.errors import InputError
from lightning_fas.cli import COMMANDS, add_model_arguments
from lightning_fas.evaluation.calibration import Target, describe_calibration
from lightning_fas.evaluation.summary import SIMULATED_NOTICE
from lightning_fas.runs.model_file import load_model, save_model
from lightning_fas.training.calibration import (
    calibrate_on_data,
    calibrate_on_dev,
    check_destination,
)
from lightning_fas.training.config import data_settings, new_parser, parse
from lightning_fas.training.trainers import is_main_process

log = logging.getLogger(__name__)


def main(args: list[str]) -> None:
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
    if options["data"]["target"] is not None:
        calibrate_on_data(model, target, data_settings(parser, args, model), options["trainer"])
    elif any(arg.startswith("--data.") for arg in args):
        raise InputError("Name the new data with --data.target, or give no --data option.")
    else:
        calibrate_on_dev(model, target)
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
