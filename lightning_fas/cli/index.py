import argparse
import logging

from data_modules.catalog import Catalog
from data_modules.storage.csv_files import format_rows
from lightning_fas.cli import command_parser

log = logging.getLogger(__name__)

COLUMNS = ("path", "label", "subject", "attack_type", "split")


def main(args: list[str]) -> None:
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
