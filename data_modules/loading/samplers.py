"""Which items make up each batch, on each rank."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from torch.utils.data import DistributedSampler

from data_modules.catalog.records import Record


class VideoSampler:
    """The base of what `data.sampler` names: it chooses the video of each training draw."""

    def __call__(
        self, records: Sequence[Record], numbers: Iterable[int], seed: int
    ) -> Iterator[int]:
        """An index into `records` for each of the draws' rising `numbers`.

        Let it depend only on the number and the seed. A resumed run then continues the same
        stream, and the ranks split it without talking to each other.
        """
        raise NotImplementedError


class BalancedSampler(VideoSampler):
    """Cycles through one shuffled queue of videos for each source and class.

    Args:
        by: What sets the queues apart. With none, all videos are pooled.
    """

    def __init__(
        self,
        by: Sequence[Literal["dataset", "label", "attack_type", "subject"]] = ("dataset", "label"),
    ) -> None:
        self.by = by

    def __call__(
        self, records: Sequence[Record], numbers: Iterable[int], seed: int
    ) -> Iterator[int]:
        members = defaultdict(list)
        for index, record in enumerate(records):
            members[tuple(getattr(record, name) for name in self.by)].append(index)
        queues = list(members.values())
        shuffled: dict[int, tuple[int, np.ndarray]] = {}
        for number in numbers:
            turn, queue = divmod(number, len(queues))
            lap, place = divmod(turn, len(queues[queue]))
            if queue not in shuffled or shuffled[queue][0] != lap:
                shuffler = np.random.default_rng([seed, 0, queue, lap])
                shuffled[queue] = lap, shuffler.permutation(queues[queue])
            yield int(shuffled[queue][1][place])


class Draw(NamedTuple):
    video: int
    position: int
    seed: int = 0
    """Seeds any augmentation in the loader, so that it does not depend on the workers."""


class Draws(DistributedSampler[Draw]):
    """One rank's `count` draws, made afresh for each epoch.

    Lightning leaves a DistributedSampler alone, and would divide any other between the ranks again.
    """

    def __init__(self, make: Callable[[], Iterable[Draw]], count: int) -> None:
        self.make, self.num_samples = make, count

    def __iter__(self) -> Iterator[Draw]:
        return iter(self.make())


def training_draws(
    sampler: VideoSampler,
    records: Sequence[Record],
    positions: Sequence[Sequence[int]],
    numbers: Sequence[int],
    seed: int,
) -> Iterator[Draw]:
    """A random one of its `positions` in each video that `sampler` chooses."""
    for number, video in zip(numbers, sampler(records, numbers, seed), strict=True):
        own_seed = int(np.random.default_rng([seed, 1, number]).integers(2**31))
        yield Draw(video, positions[video][own_seed % len(positions[video])], own_seed)


def draw_numbers(steps: range, share: int, rank: int, world_size: int) -> list[int]:
    """`share` consecutive draws of each batch: every other one would give a rank one class."""
    return [(step * world_size + rank) * share + k for step in steps for k in range(share)]


def every_item(positions: Sequence[Sequence[int]], rank: int = 0, world_size: int = 1) -> Draws:
    """This rank's share of all items. Repeats even out the shares, and are dropped on gathering."""
    draws = [Draw(video, position) for video, own in enumerate(positions) for position in own]
    padded = math.ceil(len(draws) / world_size) * world_size
    own = [draws[number % len(draws)] for number in range(rank, padded, world_size)]
    return Draws(own.copy, len(own))
