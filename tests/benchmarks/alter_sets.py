"""Write altered copies of image datasets, and a grid that tests each on the other originals.

python tests/benchmarks/alter_sets.py SETS OUT
python -m lightning_fas protocol --config OUT/grid.yaml --data.root SETS
"""

import argparse
import io
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from data_modules.catalog import Catalog
from data_modules.faces import MTCNN
from data_modules.media.images import read_image, resize
from data_modules.storage.csv_files import format_rows
from data_modules.storage.files import is_image

FACE_HEIGHT = 64
COLUMNS = ("path", "label", "x", "y", "width", "height")


def face_only(image, box):
    x, y, width, height = map(round, box)
    return image[max(0, y) : y + height, max(0, x) : x + width]


def gain(factor):
    return lambda image, box: np.clip(image * factor, 0, 255).astype(np.uint8)


def jpeg(image, box):
    Image.fromarray(image).save(stream := io.BytesIO(), "JPEG", quality=30)
    return np.array(Image.open(stream))


def small(image, box):
    scale = min(1, FACE_HEIGHT / box[3])
    return resize(image, round(image.shape[1] * scale), round(image.shape[0] * scale))


# Each alteration, and the step at which it takes images.
ALTERATIONS = {
    "face": (face_only, 1),
    "dark": (gain(0.6), 4),
    "bright": (gain(1.4), 4),
    "jpeg": (jpeg, 4),
    "small": (small, 4),
}


def write_copies(dataset, out):
    rows = {name: [] for name in ALTERATIONS}
    for number, record in enumerate(dataset.records):
        image, ready = read_image(record.files[0]), any(record.boxes)
        for box in (record.boxes if ready else MTCNN()(image))[:1]:
            for name, (alter, step) in ALTERATIONS.items():
                if number % step == 0:
                    changed = Image.fromarray(alter(image, box))
                    (out / name / dataset.name).mkdir(parents=True, exist_ok=True)
                    changed.save(out / name / dataset.name / f"{number}.png", compress_level=1)
                    cells = [f"{number}.png", record.label, *[0, 0, *changed.size] * ready]
                    rows[name].append(dict(zip(COLUMNS, cells, strict=False)))
    for name, listed in rows.items():
        (out / name / dataset.name / "manifest.csv").write_text(format_rows(COLUMNS, listed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a folder of datasets")
    parser.add_argument("out", type=Path, help="keep it outside the project: it holds faces")
    options = parser.parse_args()
    names, cells = sorted(path.name for path in options.sets.iterdir()), []
    for dataset in map(Catalog(options.sets).open, names):
        if all(is_image(record.path) for record in dataset.records):
            write_copies(dataset, options.out)
            cells += [
                {
                    "name": f"{name}-{dataset.name}",
                    "group": name,
                    "sources": [other for other in names if other != dataset.name],
                    "target": str(options.out.absolute() / name / dataset.name),
                }
                for name in ALTERATIONS
            ]
    grid = {"recipes": ["recommended_small"], "cells": cells}
    (options.out / "grid.yaml").write_text(yaml.safe_dump(grid))


if __name__ == "__main__":
    main()
