"""predict, explain and export: the commands that use a trained model without a Trainer."""

import json
import logging
from pathlib import Path

from data_modules.errors import InputError, UnreadableError
from data_modules.storage.csv_files import format_rows
from data_modules.storage.files import atomic, find_media
from lightning_fas.cli import add_model_arguments, command_parser
from lightning_fas.inference import Detector
from lightning_fas.inference.annotation import annotate, picture_paths
from lightning_fas.inference.detector import SIMULATED_MODEL
from lightning_fas.runs.model_file import load_model

log = logging.getLogger(__name__)

COLUMNS = ("path", "score", "threshold", "decision", "reason")
ANNOTATED, EXPLAINED = ".annotated.png", ".explained.png"


def predict(args: list[str]) -> None:
    parser = command_parser("predict")
    add_model_arguments(parser, "a run's model.ckpt, or an exported FILE.onnx")
    parser.add_argument("paths", nargs="+", type=Path, help="images, videos, or folders of them")
    parser.add_argument("--device", help="such as cpu or cuda:1; by default a GPU, if there is one")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--annotate", type=Path, metavar="DIR", help="also draw each decision here")
    options = parser.parse_intermixed_args(args)
    files, pictures = find_media(options.paths), {}
    if options.annotate:
        pictures = picture_paths(files, options.annotate.expanduser(), ANNOTATED)
        files = [file for file in files if file in pictures]
        if not files:
            raise InputError("These pictures are already annotated. Give the original files.")
    detector = Detector.load(options.ckpt_path, options.device, options.trust)
    if detector.simulated:
        log.warning(f"{SIMULATED_MODEL} Its decisions say nothing about real faces.")
    for number, file in enumerate(files):
        decision = detector(file)
        if pictures:
            with atomic(pictures[file]) as temporary:
                annotate(file, decision).save(temporary)
        row = {"path": str(file), **{name: getattr(decision, name) for name in COLUMNS[1:]}}
        line = json.dumps(row) if options.json else format_rows(COLUMNS, [row], not number)[:-1]
        print(line, flush=True)


def explain(args: list[str]) -> None:
    parser = command_parser("explain")
    add_model_arguments(parser)
    parser.add_argument("paths", nargs="+", type=Path, help="images, videos, or folders of them")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the sheets")
    parser.add_argument("--device", help="as for predict")
    parser.add_argument("--seed", type=int, default=0, help="of LIME's samples")
    options = parser.parse_intermixed_args(args)

    from lightning_fas.reporting.explain import explanation  # predict need not wait for captum.

    paths = picture_paths(find_media(options.paths), options.out, EXPLAINED)
    detector = Detector.load(options.ckpt_path, options.device, options.trust)
    options.out.mkdir(parents=True, exist_ok=True)
    written = 0
    for file, path in paths.items():
        try:
            sheet = explanation.explain(detector, file, options.seed)
        except (UnreadableError, explanation.NoFaceError) as error:
            log.warning(f"Cannot explain {file}: {error}.")
            continue
        with atomic(path) as temporary:
            sheet.savefig(temporary)
        print(path, flush=True)
        written += 1
    if not written:
        raise InputError("No file could be explained. Give an image or a video with a face in it.")


def export(args: list[str]) -> None:
    parser = command_parser("export")
    add_model_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    options = parser.parse_args(args)

    from lightning_fas.inference.export import export as write  # predict need not wait for onnx.

    out = options.out.expanduser()
    difference = write(load_model(options.ckpt_path, options.trust), out)
    log.info(f"Wrote {out}. Its scores are within {difference:.1e} of the checkpoint's.")
