import logging
from pathlib import Path

from data_modules.errors import InputError, UnreadableError
from data_modules.storage.files import atomic, find_media
from lightning_fas.cli import add_model_arguments, command_parser
from lightning_fas.inference import Detector
from lightning_fas.inference.annotation import picture_paths
from lightning_fas.reporting.explain.explanation import NoFaceError, explain

log = logging.getLogger(__name__)

SUFFIX = ".explained.png"


def main(args: list[str]) -> None:
    parser = command_parser("explain")
    add_model_arguments(parser)
    parser.add_argument(
        "paths", nargs="+", type=Path, help="images or videos; folders are searched"
    )
    parser.add_argument("--out", type=Path, required=True, help="the folder for the sheets")
    parser.add_argument("--device", help="as for predict")
    parser.add_argument("--seed", type=int, default=0, help="of LIME's samples")
    options = parser.parse_intermixed_args(args)
    paths = picture_paths(find_media(options.paths), options.out, SUFFIX)
    detector = Detector.load(options.ckpt_path, options.device, options.trust)
    options.out.mkdir(parents=True, exist_ok=True)
    written = 0
    for file, path in paths.items():
        try:
            sheet = explain(detector, file, options.seed)
        except (UnreadableError, NoFaceError) as error:
            log.warning(f"Cannot explain {file}: {error}.")
            continue
        with atomic(path) as temporary:
            sheet.savefig(temporary)
        print(path, flush=True)
        written += 1
    if not written:
        raise InputError("No file could be explained. Give an image or a video with a face in it.")
