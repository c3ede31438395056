"""report and dashboard."""

import logging
from pathlib import Path

from lightning_fas.cli import command_parser

log = logging.getLogger(__name__)


def report(args: list[str]) -> None:
    parser = command_parser("report")
    parser.add_argument("run_dir", type=Path, metavar="RUN_DIR", help="a run's or a grid's folder")
    parser.add_argument("--faces", action="store_true", help="add face panels; needs the data")
    parser.add_argument("--pdf", action="store_true", help="also save each figure as a PDF")
    parser.add_argument(
        "--picture", type=Path, metavar="FILE.png", help="save only a grid's overview, as a PNG"
    )
    parser.add_argument(
        "--trust", action="append", default=[], help="a module of yours that the model may import"
    )
    options = parser.parse_args(args)
    if options.picture and (options.faces or options.pdf):
        parser.error("--picture takes neither --faces nor --pdf")

    from lightning_fas.reporting import report as reports  # After parsing, so that --help is quick.

    folder = options.run_dir.expanduser()
    if options.picture:
        reports.save_picture(folder, options.picture.expanduser())
        print(options.picture)
        return
    print(reports.write_report(folder, options.faces, options.pdf, options.trust))
    if options.pdf:
        log.info(f"The PDFs are in {folder / reports.FIGURES}.")
    if options.faces:
        log.warning(reports.FACES_NOTICE)


def dashboard(args: list[str]) -> None:
    parser = command_parser("dashboard")
    parser.add_argument("--wandb.project", dest="project", help="default: lightning_fas")
    parser.add_argument("--wandb.entity", dest="entity", help="default: your own")
    options = parser.parse_args(args)

    from lightning_fas.tracking.charts import WandbSettings, save_workspace

    print(save_workspace(WandbSettings(**vars(options))))
