"""Which items make up each batch, on each rank."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch.utils.data import Sampler


class Draw(NamedTuple):
    video: int
    position: int
    seed: int = 0
    """Seeds any augmentation in the loader, so that it does not depend on the workers."""


class BalancedSampler(Sampler[Draw]):
    """Cycles through one shuffled queue of videos for each (source, class).

    The n-th draw depends only on n and the seed. So the queues run on across epochs, a resumed
    run continues the same stream, and the ranks split it without talking to each other.
    """

    def __init__(
        self,
        queues: Sequence[Hashable],
        positions: Sequence[Sequence[int]],
        steps: int,
        share: int,
        seed: int,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        """`queues` and `positions` are each video's queue and items. A rank's batch is `share`."""
        members = defaultdict(list)
        for video, queue in enumerate(queues):
            members[queue].append(video)
        self.queues = list(members.values())
        self.positions, self.steps, self.share, self.seed = positions, steps, share, seed
        self.rank, self.world_size = rank, world_size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.steps * self.share

    def _numbers(self) -> Iterator[int]:
        """Consecutive draws of each batch: taking every other one would give a rank one class."""
        for step in range(self.epoch * self.steps, (self.epoch + 1) * self.steps):
            start = (step * self.world_size + self.rank) * self.share
            yield from range(start, start + self.share)

    def __iter__(self) -> Iterator[Draw]:
        shuffled: dict[int, tuple[int, np.ndarray]] = {}
        for number in self._numbers():
            turn, queue = divmod(number, len(self.queues))
            lap, place = divmod(turn, len(self.queues[queue]))
            if queue not in shuffled or shuffled[queue][0] != lap:
                shuffler = np.random.default_rng([self.seed, 0, queue, lap])
                shuffled[queue] = lap, shuffler.permutation(self.queues[queue])
            video = int(shuffled[queue][1][place])
            seed = int(np.random.default_rng([self.seed, 1, number]).integers(2**31))
            yield Draw(video, self.positions[video][seed % len(self.positions[video])], seed)


def every_item(
    positions: Sequence[Sequence[int]], rank: int = 0, world_size: int = 1
) -> list[Draw]:
    """This rank's share of all items. Repeats even out the shares, and are dropped on gathering."""
    draws = [Draw(video, position) for video, own in enumerate(positions) for position in own]
    padded = math.ceil(len(draws) / world_size) * world_size
    return [draws[number % len(draws)] for number in range(rank, padded, world_size)]
