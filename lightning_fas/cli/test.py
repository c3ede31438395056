import logging
from pathlib import Path

from lightning_fas.cli import COMMANDS, add_model_arguments
from lightning_fas.evaluation.summary import describe
from lightning_fas.reporting.report import ensure_report
from lightning_fas.runs.model_file import ModelFile
from lightning_fas.training.config import folder_name, new_parser, parse
from lightning_fas.training.ranks import connected
from lightning_fas.training.testing import score_dev, score_target
from lightning_fas.training.trainers import is_main_process

log = logging.getLogger(__name__)


def main(args: list[str], command: str = "test") -> None:
    parser = new_parser(command, f"{COMMANDS[command]}. Data options default to the model's own.")
    add_model_arguments(parser)
    parser.add_argument("--run_dir", type=str, help="By default a folder beside the model.")
    options = parse(parser, args)[0]
    saved = ModelFile.load(options["ckpt_path"], options["trust"])
    parser.set_defaults({f"data.{key}": value for key, value in saved.config["data"].items()})
    data = parse(parser, args)[0]["data"]
    name = f"test-{Path(data['target'] or '').name}" if command == "test" else command
    run_dir = Path(options["run_dir"] or Path(options["ckpt_path"]).parent / folder_name(name))
    score = score_target if command == "test" else score_dev
    with connected(options["trainer"]):
        result = score(saved, run_dir.expanduser(), data, options["trainer"])
    if is_main_process():
        print(describe(result), flush=True)
        log.info(f"The results are in {run_dir}.")
        ensure_report(run_dir.expanduser())
