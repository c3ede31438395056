"""The quick commands on datasets and the cache: index, cache and demo-data."""

import argparse
import logging
from pathlib import Path

from data_modules.catalog import Catalog
from data_modules.storage.csv_files import format_rows
from lightning_fas.cli import command_parser

log = logging.getLogger(__name__)

COLUMNS = ("path", "label", "subject", "attack_type", "split")


def index(args: list[str]) -> None:
    parser = command_parser("index")
    parser.add_argument("dataset", help="a folder, or a benchmark's name under --data.root")
    add_catalog_arguments(parser)
    options = parser.parse_args(args)
    dataset = catalog_of(options).open(options.dataset)
    rows = ({name: getattr(record, name) for name in COLUMNS} for record in dataset.records)
    print(format_rows(COLUMNS, rows), end="", flush=True)
    live = sum(record.is_live for record in dataset.records)
    kind = " (simulated)" if dataset.simulated else ""
    log.info(f"{dataset.name}{kind}: {live} live, {len(dataset.records) - live} attack.")


def add_catalog_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data.root", dest="root", help="the folder that holds the datasets")
    parser.add_argument(
        "--data.annotations",
        dest="annotations",
        type=str.lower,
        choices=("true", "false"),
        help="read the face boxes that a benchmark ships",
    )


def catalog_of(options: argparse.Namespace) -> Catalog:
    return Catalog(options.root, annotations=options.annotations == "true")


def cache(args: list[str]) -> None:
    parser = command_parser("cache")
    parser.epilog = "$FAS_CACHE moves it. Downloaded models are not part of it."
    parser.add_argument("--prune", action="store_true", help="delete what no current code can use")
    parser.add_argument("--clear", action="store_true", help="delete it; runs make it again")
    options = parser.parse_args(args)

    from data_modules.cache.folder import cache_folder, cached_files, delete, outdated

    folder = cache_folder()
    files = list(cached_files(folder))
    if options.clear or options.prune:
        files = files if options.clear else outdated(folder, files)
        print(f"Deleted from {folder}: {_amount(files)}")
        delete(folder, files)
        return
    print(f"Cached in {folder}: {_amount(files)}")
    if old := outdated(folder, files):
        print(f"Made by other code or another decoder: {_amount(old)}. --prune deletes them.")


def _amount(files: list[Path]) -> str:
    return f"{len(files):,} files, {sum(file.lstat().st_size for file in files) / 1e6:,.1f} MB"


def demo_data(args: list[str]) -> None:
    parser = command_parser("demo-data")
    parser.add_argument("folder", type=Path, help="where to write the four datasets")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(args)

    from data_modules.demo import write_corpus  # Slow to import, as OpenCV is.

    write_corpus(options.folder, options.seed)
    log.info(f"The simulated corpus is in {options.folder}.")
