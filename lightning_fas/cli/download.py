import logging
from pathlib import Path

from data_modules.storage.downloads import models_folder
from lightning_fas.cli import command_parser, parse_with_passthrough
from lightning_fas.modules.pretrained import fetch_for
from lightning_fas.protocols.grid import is_grid, load_grid
from lightning_fas.training.config import config_arguments, parse_config

log = logging.getLogger(__name__)


def main(args: list[str]) -> None:
    parser = command_parser("download")
    parser.epilog = "Everything goes into one folder that can be moved: $FAS_MODELS, if it is set."
    parser.add_argument("-c", "--config", action="append", required=True, help="a recipe or a grid")
    options, passed = parse_with_passthrough(parser, args)
    if is_grid(options.config[0]):
        configs = [run.config for run in load_grid(options.config, arguments=passed).runs(Path())]
    else:
        configs = [parse_config([*config_arguments(options.config), *passed])]
    for file in fetch_for(config.settings for config in configs):
        print(file)
    log.info(f"To work offline, copy {models_folder()} and set $FAS_MODELS to the copy.")
