import logging
from pathlib import Path

from lightning_fas.cli import add_model_arguments, command_parser
from lightning_fas.inference.export import export
from lightning_fas.runs.model_file import load_model

log = logging.getLogger(__name__)


def main(args: list[str]) -> None:
    parser = command_parser("export")
    add_model_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    options = parser.parse_args(args)
    out = options.out.expanduser()
    difference = export(load_model(options.ckpt_path, options.trust), out)
    log.info(f"Wrote {out}. Its scores are within {difference:.1e} of the checkpoint's.")
