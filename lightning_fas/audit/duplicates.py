"""Copies of one picture: the same bytes, or the same thumbnails after re-encoding or resizing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.fft import dctn
from scipy.spatial import KDTree

from lightning_fas.audit.profiles import SIDE, Profile

# Differences between thumbnails, in units of their own contrast.
MEAN_DIFFERENCE = 0.1
PEAK_DIFFERENCE = 0.6
"""Tells apart two people who are small in front of the same wall."""
MIN_CONTRAST = 4
"""In grey levels. All blank pictures look alike, so they are compared by their bytes alone."""
FREQUENCIES = 4
NEIGHBOURS = 4


@dataclass(frozen=True)
class Copies:
    """Videos that show the same picture."""

    profiles: list[Profile]

    @property
    def identical(self) -> bool:
        return len({profile.digest for profile in self.profiles}) == 1

    @property
    def between(self) -> str:
        """The widest boundary that the copies cross, or nothing."""
        for boundary, field in (("datasets", "dataset"), ("splits", "split"), ("classes", "label")):
            if len({getattr(profile.record, field) for profile in self.profiles}) > 1:
                return boundary
        return ""


def find_copies(profiles: Sequence[Profile]) -> list[Copies]:
    groups = DisjointSet(profiles)
    by_digest: dict[str, Profile] = {}
    for profile in profiles:
        groups.merge(by_digest.setdefault(profile.digest, profile), profile)
    for first, second in _candidates(profiles):
        if not groups.connected(first, second) and _look_alike(first, second):
            groups.merge(first, second)
    found = (sorted(group, key=lambda p: str(p.record)) for group in groups.subsets())
    return [Copies(group) for group in found if len(group) > 1]


def _candidates(profiles: Sequence[Profile]) -> Iterator[tuple[Profile, Profile]]:
    """A few nearest neighbours for each video, which keeps the work near linear.

    Each class of each split has a tree of its own, or the many frames of one recording would
    crowd out a copy on the other side.
    """
    sides: dict[object, dict[bytes, Profile]] = defaultdict(dict)
    for profile in profiles:
        if profile.thumbnails.std(axis=(1, 2)).max() >= MIN_CONTRAST:
            side = sides[profile.record.dataset, profile.record.split, profile.record.label]
            # A tree cannot divide equal points, so only the first goes in.
            yield side.setdefault(profile.thumbnails.tobytes(), profile), profile
    members = [list(side.values()) for side in sides.values()]
    trees = [(side, KDTree([_outline(profile) for profile in side])) for side in members]
    for (queries, points), (others, tree) in combinations_with_replacement(trees, 2):
        _, nearest = tree.query(points.data, NEIGHBOURS, distance_upper_bound=MEAN_DIFFERENCE)
        for query, rank in np.argwhere(nearest < len(others)):
            yield queries[query], others[nearest[query, rank]]


def _normalise(profile: Profile) -> np.ndarray:
    """Zero mean and unit contrast: a change of range, as between codecs, makes no new picture."""
    centred = profile.thumbnails - profile.thumbnails.mean()
    return centred / centred.std()


def _outline(profile: Profile) -> np.ndarray:
    """The lowest frequencies, scaled so that a distance never exceeds the mean difference."""
    spectrum = dctn(_normalise(profile).mean(axis=0), norm="ortho")
    return spectrum[:FREQUENCIES, :FREQUENCIES].flatten() / SIDE


def _look_alike(first: Profile, second: Profile) -> bool:
    difference = np.abs(_normalise(first) - _normalise(second))
    mean = np.sqrt(np.mean(difference**2))
    return mean <= MEAN_DIFFERENCE and difference.max() <= PEAK_DIFFERENCE
