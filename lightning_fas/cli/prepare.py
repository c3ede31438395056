"""prepare and download, which do ahead of time what fit would do first."""

import logging
from pathlib import Path

import torch

from data_modules.cache.preparation import report_problems
from data_modules.catalog.records import Record
from data_modules.datamodule import AntiSpoofingData
from data_modules.depth.folder import write_crops
from data_modules.errors import InputError
from data_modules.progress import noun_for
from data_modules.storage.downloads import fetch, models_folder
from lightning_fas.cli import command_parser, parse_with_passthrough
from lightning_fas.modules import AntiSpoofingModule
from lightning_fas.modules.building import build
from lightning_fas.networks.backbone import backbones_of
from lightning_fas.protocols.grid import is_grid, load_grid
from lightning_fas.training.config import config_arguments, parse_config
from lightning_fas.training.trainers import uses_cuda
from lightning_fas.training.workspace import new_data

log = logging.getLogger(__name__)

DEFAULT = "multi_branch"  # A recipe's name.


def prepare(args: list[str]) -> None:
    parser = command_parser("prepare")
    parser.epilog = "Options of fit, such as --data.root, --data.sources and --model.*, apply."
    parser.add_argument("datasets", nargs="*", help="folders, or names under --data.root")
    parser.add_argument("-c", "--config", action="append", default=[], help=f"default: {DEFAULT}")
    parser.add_argument("--also", action="append", default=[], help="a further recipe to serve")
    parser.add_argument("--crops_dir", type=Path, help="also write live crops here, for 3DDFA-V2")
    options, rest = parse_with_passthrough(parser, args)
    overlays = config_arguments(options.config or [DEFAULT])
    configs = [parse_config([*overlays, *rest]), *(parse_config(["-c", r]) for r in options.also)]
    data, *others = (new_data(config.settings["data"]) for config in configs)
    datasets = [*map(data.catalog.open, options.datasets), *data.datasets]
    if not datasets:
        raise InputError("Name the datasets to prepare.")
    for config, each in zip(configs, (data, *others), strict=True):
        each.set_inputs(build(AntiSpoofingModule, config.settings["model"]).inputs)
    if options.crops_dir and not data.inputs.depth:
        raise InputError("--crops_dir is for a recipe with depth targets.")
    required = {
        record: [
            p for each in (data, *others) for p in each.products(record, not options.crops_dir)
        ]
        for dataset in datasets
        for record in dataset.records
    }
    videos = list(data.preparation.prepare(required, data.num_workers).values())
    report_problems(videos, most=len(videos))
    only_scored = data.target.name if data.target and data.target not in data.sources else None
    for config, each in zip(configs, (data, *others), strict=True):
        if each.inputs.encoders:
            accelerator = config.settings["trainer"]["accelerator"]
            _cache_features(each, list(required), only_scored, accelerator)
    ready = [video.record.path for video in videos if not video.problem]
    log.info(f"{len(ready)} {noun_for(ready)}s are ready in {data.cache.folder}.")
    if options.crops_dir and data.inputs.depth:
        count = write_crops(videos, data.inputs.depth.crops, data.cache, options.crops_dir)
        log.info(f"{count} crops of live faces are in {options.crops_dir}.")


def _cache_features(
    data: AntiSpoofingData, records: list[Record], only_scored: str | None, accelerator: object
) -> None:
    """The dataset that is `only_scored` needs no copies to train on."""
    inputs = data.inputs
    for encoder in inputs.encoders:
        for backbone in backbones_of(encoder.network.to(memory_format=torch.channels_last)):
            backbone.load_pretrained()
    videos = data.preparation.prepare({record: [inputs.product] for record in records}).values()
    extractor = data.extractor(torch.device("cuda" if uses_cuda(accelerator) else "cpu"))
    usable = [video for video in videos if video.count]
    training = [video for video in usable if video.record.dataset != only_scored]
    extractor.reader(inputs.encoders, usable)
    extractor.reader(inputs.encoders, training, inputs.copies, inputs.simulations)


def download(args: list[str]) -> None:
    parser = command_parser("download")
    parser.epilog = "Everything goes into one folder that can be moved: $FAS_MODELS, if it is set."
    parser.add_argument("-c", "--config", action="append", required=True, help="a recipe or a grid")
    options, passed = parse_with_passthrough(parser, args)
    if is_grid(options.config[0]):
        configs = [run.config for run in load_grid(options.config, arguments=passed).runs(Path())]
    else:
        configs = [parse_config([*config_arguments(options.config), *passed])]
    recipes = {repr(config.settings["model"]): config.settings for config in configs}.values()
    needs = [
        build(AntiSpoofingModule, recipe["model"]).downloads(recipe["data"]["depth_dir"])
        for recipe in recipes
    ]
    for file in fetch(download for need in needs for download in need):
        print(file)
    log.info(f"To work offline, copy {models_folder()} and set $FAS_MODELS to the copy.")
