"""predict, explain and export: the commands that use a trained model without a Trainer."""

import json
import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from data_modules.errors import InputError, UnreadableError
from data_modules.media.live import camera_frames, growing_frames
from data_modules.storage.csv_files import format_rows
from data_modules.storage.files import atomic, find_media
from lightning_fas.cli import add_model_arguments, command_parser
from lightning_fas.inference import Decision, Detector
from lightning_fas.inference.annotation import annotate, picture_paths
from lightning_fas.inference.detector import SIMULATED_MODEL

log = logging.getLogger(__name__)

COLUMNS = ("score", "threshold", "decision", "reason")
ANNOTATED, EXPLAINED = ".annotated.png", ".explained.png"


def predict(args: list[str]) -> None:
    parser = command_parser("predict")
    add_model_arguments(parser, "a run's model.ckpt, or an exported FILE.onnx")
    parser.add_argument("paths", nargs="+", type=Path, help="images, videos, or folders of them")
    parser.add_argument("--device", help="such as cpu or cuda:1; by default a GPU, if there is one")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--annotate", type=Path, metavar="DIR", help="also draw each decision here")
    mode.add_argument(
        "--stream",
        action="store_true",
        help="decide on each frame of one camera, given by its number, or of one growing video",
    )
    options = parser.parse_intermixed_args(args)
    if options.stream:
        frames = _live_frames(options.paths)
        for decision in _load(options).stream(frames):
            _print({"frame": decision.frame}, decision, options.json, first=not decision.frame)
        return
    files, pictures = find_media(options.paths), {}
    if options.annotate:
        pictures = picture_paths(files, options.annotate.expanduser(), ANNOTATED)
        files = [file for file in files if file in pictures]
        if not files:
            raise InputError("These pictures are already annotated. Give the original files.")
    detector = _load(options)
    for number, file in enumerate(files):
        decision = detector(file)
        if pictures:
            with atomic(pictures[file]) as temporary:
                annotate(file, decision).save(temporary)
        _print({"path": str(file)}, decision, options.json, first=not number)


def _load(options: Namespace) -> Detector:
    detector = Detector.load(options.ckpt_path, options.device, options.trust)
    if detector.simulated:
        log.warning(f"{SIMULATED_MODEL} To decide on real faces, fit a model on real recordings.")
    return detector


def _live_frames(paths: Sequence[Path]) -> Iterator[np.ndarray]:
    path = paths[0].expanduser()
    if len(paths) > 1 or not (path.is_file() or str(path).isdecimal()):
        raise InputError("--stream takes one camera's number, such as 0, or one video that exists.")
    return growing_frames(path) if path.is_file() else camera_frames(int(str(path)))


def _print(place: dict[str, object], decision: Decision, as_json: bool, first: bool) -> None:
    row = place | {name: getattr(decision, name) for name in COLUMNS}
    print(json.dumps(row) if as_json else format_rows(list(row), [row], first)[:-1], flush=True)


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
            log.warning(f"Cannot explain {file}: {error}. Give a readable file that shows a face.")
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
    parser.add_argument(
        "--crops", action="store_true", help="take face crops, for use with your own face detector"
    )
    parser.add_argument(
        "--float32", action="store_true", help="keep a transformer in float32: slower, and exact"
    )
    options = parser.parse_args(args)

    from lightning_fas.inference.export import export as write  # predict need not wait for torch.
    from lightning_fas.runs.model_file import load_model

    out = options.out.expanduser()
    done = write(load_model(options.ckpt_path, options.trust), out, options.crops, options.float32)
    takes = "a whole frame" if done.takes_frames else "crops or segments"
    log.info(
        f"Wrote {out}, in {done.precision}. It takes {takes}. On sample faces its scores are "
        f"within {done.difference:.2g} of the checkpoint's."
    )
