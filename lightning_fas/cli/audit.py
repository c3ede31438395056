from data_modules.cache.store import Cache
from lightning_fas.audit.census import audit
from lightning_fas.audit.findings import as_data, as_text
from lightning_fas.cli import command_parser
from lightning_fas.cli.data import add_catalog_arguments, catalog_of
from lightning_fas.evaluation.summary import to_json


def main(args: list[str]) -> None:
    parser = command_parser("audit")
    parser.add_argument("datasets", nargs="+", help="folders, or names under --data.root")
    add_catalog_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with every file named")
    options = parser.parse_intermixed_args(args)
    result = audit(list(map(catalog_of(options).open, options.datasets)), Cache())
    print(to_json(as_data(result)).rstrip() if options.json else as_text(result))
