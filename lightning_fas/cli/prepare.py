import logging
from pathlib import Path

from data_modules.cache.preparation import prepare, report_problems
from data_modules.cache.store import Cached
from data_modules.catalog.records import Record
from data_modules.datamodule import AntiSpoofingData
from data_modules.depth.folder import write_crops
from data_modules.errors import InputError
from lightning_fas.cli import command_parser, parse_with_passthrough
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.building import build
from lightning_fas.training.config import config_arguments, parse_config

log = logging.getLogger(__name__)


def main(args: list[str]) -> None:
    parser = command_parser("prepare")
    parser.epilog = "Options of fit, such as --data.root, --data.sources and --model.*, apply."
    parser.add_argument("datasets", nargs="*", help="folders, or names under --data.root")
    parser.add_argument("-c", "--config", action="append", default=[], help="default: multi_branch")
    parser.add_argument("--also", action="append", default=[], help="a further recipe to serve")
    parser.add_argument("--crops_dir", type=Path, help="also write live crops here, for 3DDFA-V2")
    options, rest = parse_with_passthrough(parser, args)
    overlays = config_arguments(options.config or ["multi_branch"])
    configs = [parse_config([*overlays, *rest]), *(parse_config(["-c", r]) for r in options.also)]
    data = AntiSpoofingData(**configs[0].settings["data"])
    datasets = [*map(data.catalog.open, options.datasets), *data.datasets]
    if not datasets:
        raise InputError("Name the datasets to prepare.")
    inputs = [build(AntiSpoofingModule, config.settings["model"]).inputs for config in configs]
    if options.crops_dir and not inputs[0].depth:
        raise InputError("--crops_dir is for a recipe with depth targets, such as multi_branch.")
    required: dict[Record, list[Cached]] = {r: [] for dataset in datasets for r in dataset.records}
    for config, each in zip(configs, inputs, strict=True):
        served = AntiSpoofingData(**config.settings["data"])
        served.set_inputs(each)
        for record, products in required.items():
            products += served.products(record, training=not options.crops_dir)
    videos = list(prepare(required, data.cache, data.num_workers).values())
    report_problems(videos, most=len(videos))
    log.info(f"{sum(not v.problem for v in videos)} videos are ready in {data.cache.folder}.")
    if options.crops_dir and inputs[0].depth:
        count = write_crops(videos, inputs[0].depth.crops, data.cache, options.crops_dir)
        log.info(f"{count} crops of live videos are in {options.crops_dir}.")
