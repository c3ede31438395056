"""How far our fast paths move the result from the plain baseline's, on any videos of one face."""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import default_collate
from torchvision.ops import box_convert, box_iou

from data_modules.faces import FaceCrops
from data_modules.media.clips import open_clip
from data_modules.media.products import extract
from data_modules.segments import Segments
from data_modules.storage.csv_files import format_rows
from data_modules.transforms.synthesis import BlendViews
from lightning_fas import Detector
from lightning_fas.runs.model_file import load_model
from tests.benchmarks import plain_prediction, plain_preparation


def crop_overlaps(path):
    """The IoU of our box with default MTCNN's at full size, in each frame that we keep."""
    clip = open_clip([path])
    ours = {int(item["frame"]): item["box"] for item in extract(clip, [FaceCrops()])[0].items}
    plain = [
        plain_preparation.find_face(f[..., ::-1].copy()) for _, f in clip.frames(ours.__contains__)
    ]
    corners = box_convert(torch.tensor(np.stack(list(ours.values()))), "xywh", "xyxy")
    return box_iou(corners, torch.tensor(np.stack(plain))).diag().numpy()


def blend_difference(path, matcher):
    """The mean absolute difference from blends made at full size, in grey levels."""
    segments = extract(open_clip([path]), [Segments(matcher=matcher)])[0].items
    ours = 255 * BlendViews(plain_preparation.ALPHAS).picture(default_collate(segments))
    plain = np.array(plain_preparation.read_video(path, faces=0)[1])[..., ::-1]
    return float(np.abs(ours.movedim(2, -1).numpy() - plain).mean())


def scores(path, checkpoint):
    """Our score, and the one from the baseline's own frames, boxes and transforms."""
    model = load_model(checkpoint).to(plain_prediction.DEVICE).eval()
    return Detector.load(checkpoint)(path).score, plain_prediction.score(model, path)


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks.agreement", description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--ckpt_path", action="append", default=[], help="also compare its scores")
    options = parser.parse_args()
    rows = []
    for path in options.videos:
        overlaps = crop_overlaps(path)
        row = {"path": path.name, "median_iou": np.median(overlaps), "least_iou": overlaps.min()}
        row |= {matcher: blend_difference(path, matcher) for matcher in ("flow", "freak")}
        for k, checkpoint in enumerate(options.ckpt_path):
            row[f"ours_{k}"], row[f"baseline_{k}"] = scores(path, checkpoint)
        rows.append(row)
    print(format_rows(list(rows[0]), rows), end="")


if __name__ == "__main__":
    main()
