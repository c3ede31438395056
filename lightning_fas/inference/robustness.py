"""A model's decisions at its fixed threshold, on pictures that are spoiled in known ways."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import cv2
import numpy as np

from data_modules.catalog.records import ATTACK, LABELS, LIVE, Box, Record
from data_modules.errors import UnreadableError
from data_modules.faces.cutting import crop_window, cut
from data_modules.faces.pixels import as_tensor
from data_modules.media.clips import Clip, open_clip
from data_modules.media.images import resize
from data_modules.media.products import NO_FACE, UNREADABLE, Item
from data_modules.media.videos import Wanted
from data_modules.progress import progress_bar
from lightning_fas.evaluation.tables import Table
from lightning_fas.inference.detector import Detector
from lightning_fas.inference.doubts import UNSURE

Spoiling = Callable[[np.ndarray, Box], np.ndarray]
"""Takes an (H, W, 3) uint8 frame, and the face's box there in the unspoiled video."""
Counts = dict[str, dict[str, Counter[str]]]
"""How often each decision was taken, by spoiling and by true class."""

UNSPOILED = "Unspoiled"
DECISIONS = (LIVE, ATTACK, UNSURE, NO_FACE, UNREADABLE)


def _gain(gains: float | tuple[float, ...], frame: np.ndarray, _: Box) -> np.ndarray:
    return cv2.transform(frame, np.eye(3) * gains)


def _blur(share: float, frame: np.ndarray, face: Box) -> np.ndarray:
    return cv2.GaussianBlur(frame, (0, 0), share * face[3])


def _noise(sigma: float, frame: np.ndarray, _: Box) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal(frame.shape, np.float32)
    return (frame + sigma * noise).round().clip(0, 255).astype(np.uint8)


def _jpeg(quality: int, frame: np.ndarray, _: Box) -> np.ndarray:
    encoded = cv2.imencode(".jpg", frame[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


def _distance(height: int, frame: np.ndarray, face: Box) -> np.ndarray:
    scale = min(1, height / face[3])
    return resize(frame, *(max(1, round(side * scale)) for side in frame.shape[1::-1]))


def _face_only(frame: np.ndarray, face: Box) -> np.ndarray:
    pixels = as_tensor(frame)
    return cut(pixels, crop_window(pixels, as_tensor(np.array(face)), 0, exact=True)).numpy().copy()


SPOILINGS: dict[str, Spoiling] = {
    **{f"Brightness × {gain}": partial(_gain, gain) for gain in (0.5, 0.25, 0.1)},
    "Orange cast": partial(_gain, (1, 0.7, 0.4)),
    "Blue cast": partial(_gain, (0.5, 0.75, 1)),
    **{f"Blur of {share:.0%} of the face": partial(_blur, share) for share in (0.01, 0.03)},
    **{f"Noise of {sigma} levels": partial(_noise, sigma) for sigma in (8, 20)},
    "JPEG quality 15": partial(_jpeg, 15),
    **{f"Distant: face {height} px high": partial(_distance, height) for height in (64, 32)},
    "Cut to the face": _face_only,
}


def even_sample(records: Sequence[Record], most: int) -> list[Record]:
    """At most `most` records of each class, spread evenly over the list."""
    sample = []
    for label in LABELS:
        own = [record for record in records if record.label == label]
        count = min(most, len(own))
        sample += [own[k * len(own) // count] for k in range(count)]
    return sample


def robustness(
    detector: Detector, records: Sequence[Record], spoilings: Mapping[str, Spoiling] = SPOILINGS
) -> Counts:
    """Decide as `predict` does. A video that has no face when unspoiled is not spoiled."""
    counts: Counts = {n: {label: Counter() for label in LABELS} for n in (UNSPOILED, *spoilings)}
    with progress_bar("Spoiling", len(records), "video") as bar:
        for record in records:
            decisions = dict.fromkeys(counts, UNREADABLE)
            with suppress(UnreadableError):
                plain = detector.extract(open_clip(record.files))
                decisions = dict.fromkeys(counts, detector.decide(plain).decision)
                for name, spoil in spoilings.items() if plain.faces else ():
                    decisions[name] = detector(spoiled_clip(record, spoil, plain.faces)).decision
            for name, decision in decisions.items():
                counts[name][record.label][decision] += 1
            bar.update()
    return counts


def spoiled_clip(record: Record, spoil: Spoiling, faces: Sequence[Item]) -> Clip:
    """Each frame is spoiled by the nearest in time of the unspoiled `faces`, as people move."""
    clip = open_clip(record.files)
    original = clip.frames

    def frames(wanted: Wanted) -> Iterator[tuple[int, np.ndarray]]:
        for index, frame in original(wanted):
            nearest = min(faces, key=lambda face: abs(int(face["frame"]) - index))
            yield index, spoil(frame, tuple(nearest["box"].tolist()))

    clip.frames = frames
    return clip


def robustness_table(counts: Counts, notes: Sequence[str] = ()) -> Table:
    rows = []
    for name, by_class in counts.items():
        live, attacks = by_class[LIVE], by_class[ATTACK]
        both = live.total() and attacks.total()
        hter = both and (attacks[LIVE] / attacks.total() + 1 - live[LIVE] / live.total()) / 2
        shares = [_share(attacks, LIVE), *(_share(live, kind) for kind in (LIVE, UNSURE, NO_FACE))]
        rows.append([name, *shares, f"{hter:.1%}" if both else "–"])
    header = [
        "Picture",
        "Attacks accepted",
        "Live accepted",
        "Live unsure",
        "Live, no face",
        "HTER",
    ]
    return Table(header, rows, notes)


def _share(decisions: Counter[str], decision: str) -> str:
    count, total = decisions[decision], decisions.total()
    return f"{count} of {total} ({count / total:.0%})" if total else "–"
