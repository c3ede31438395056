"""The robustness table of a finished grid, as a mean over its targets and seeds, and by skin tone.

    python -m tests.benchmarks.spoiled_sets SETS GRID/RECIPE...

It decides as the `robustness` command does. To save time, the frozen backbone runs once for all
seeds, and in bfloat16.
"""

import argparse
import json
import math
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from skimage.color import rgb2lab

from data_modules.catalog import Catalog
from data_modules.media.clips import open_clip
from data_modules.storage.files import is_image
from lightning_fas import Detector
from lightning_fas.inference.robustness import SPOILINGS, UNSPOILED, even_sample, spoiled_clip

HALF = "Brightness × 0.5"
TONES = {"light": 28, "medium": -10, "dark": -math.inf}  # The least typology angle of each.


def skin_tone(face):
    """By the individual typology angle of the cheeks, which the light changes too."""
    side = len(face)
    cheeks = rgb2lab(face[side // 2 : 2 * side // 3, side // 5 : 4 * side // 5])
    lightness, _, yellow = np.median(cheeks, axis=(0, 1))
    angle = math.degrees(math.atan2(lightness - 50, max(yellow, 1)))
    return next(name for name, least in TONES.items() if angle >= least)


def load_seeds(cell):
    detectors = [Detector.load(file, "cpu") for file in sorted(cell.glob("seed-*/model.ckpt"))]
    encode, known = detectors[0].model.backbone.bfloat16().of_crops, {}

    def once(images):
        if (key := hash(images.numpy().tobytes())) not in known:
            known[key] = encode(images.to(torch.bfloat16)).float()
        return known[key]

    for detector in detectors:
        detector.model.backbone.of_crops = once
    return detectors


def decisions(recipes, cell, dataset, most, spoilings):
    """(recipe, spoiling, whether sampled, label, skin tone, decision, whether the score passes)."""
    detectors = {recipe.name: load_seeds(recipe / cell) for recipe in recipes}
    first = detectors[recipes[0].name][0]
    videos = not all(is_image(record.path) for record in dataset.records)
    sample = even_sample(dataset.records, max(1, most // 4) if videos else most)
    for record in (r for r in dataset.records if r in sample or (r.is_live and HALF in spoilings)):
        plain = first.extract(open_clip(record.files))
        tone = skin_tone(plain.faces[0]["crop"]) if plain.faces else "no face"
        for name in (UNSPOILED, *(spoilings if record in sample else [HALF])):
            entry = plain
            if plain.faces and name != UNSPOILED:
                entry = first.extract(spoiled_clip(record, SPOILINGS[name], plain.faces))
            for recipe, seeds in detectors.items():
                for detector in seeds:
                    result = detector.decide(entry)
                    passes = result.score is not None and result.score >= detector.model.threshold
                    yield (
                        recipe,
                        name,
                        record in sample,
                        record.label,
                        tone,
                        result.decision,
                        passes,
                    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="the grid's --data.root")
    parser.add_argument("recipes", type=Path, nargs="+", help="their folders; they must crop alike")
    parser.add_argument("--most", type=int, default=12, help="images of each class in a set")
    parser.add_argument("--only", nargs="+", choices=SPOILINGS, default=list(SPOILINGS))
    options = parser.parse_args()
    by_cell, by_tone = defaultdict(lambda: defaultdict(Counter)), defaultdict(Counter)
    for result in sorted(options.recipes[0].glob("*/seed-0/result.json")):
        cell, target = result.parents[1].name, json.loads(result.read_text())["target"]
        dataset = Catalog(options.sets).open(target)
        rows = decisions(options.recipes, cell, dataset, options.most, options.only)
        for recipe, name, sampled, label, tone, decision, passes in rows:
            if sampled:
                by_cell[recipe, name, label][cell].update({decision: 1, "score": passes, "all": 1})
            if label == "live" and name in (UNSPOILED, HALF):
                by_tone[recipe, name, tone][decision] += 1
    for key, cells in sorted(by_cell.items()):
        kinds = ("live", "unsure", "no_face", "score")
        shares = (f"{k} {fmean(c[k] / c['all'] for c in cells.values()):.1%}" for k in kinds)
        print(*key, *shares, f"of {sum(c['all'] for c in cells.values())}", sep="\t")
    for key, counts in sorted(by_tone.items()):
        print(*key, dict(counts), sep="\t")


if __name__ == "__main__":
    main()
