"""The processes that fill the cache, and share that work with any others."""

import multiprocessing
import re
import warnings
from collections.abc import Iterator, Sequence

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from data_modules.cache.space import Job
from data_modules.cache.store import Cache, Cached, Summary, Video
from data_modules.errors import InputError, UnreadableError
from data_modules.storage.locks import BusyError, cache_lock, remove_leftovers

IDLE = -1
NO_MEMORY = re.compile("out of memory|can't allocate|Insufficient memory|ALLOC_FAILED|bad_alloc")
"""In the words of CUDA, torch, OpenCV, cuBLAS and C++."""
Outcome = list[Summary] | Exception
"""The summary of each of a job's products, or why there is none."""


def run_jobs(
    jobs: Sequence[Job], cache: Cache, workers: int, wait: bool
) -> Iterator[tuple[Job, Outcome]]:
    """Each job as it ends, perhaps with an UnreadableError, or unless we `wait` a BusyError."""
    workers = min(workers, len(jobs))
    tasks = _Tasks(jobs, cache, wait, workers)
    try:
        for index, outcome in _pool(tasks, workers):
            if not isinstance(outcome, list | UnreadableError | BusyError):
                raise outcome
            yield jobs[index], outcome
    except Exception as error:
        if not (is_out_of_memory(error) or is_dead_worker(error)):
            raise
        raise InputError(
            "A preparation worker crashed or ran out of memory. Finished videos are kept. Lower "
            "--data.num_workers and run the command again. If that fails too, remove the video "
            f"at fault, which is among: {', '.join(tasks.in_progress())}."
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    exhausted = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return exhausted or (not isinstance(error, InputError) and bool(NO_MEMORY.search(str(error))))


def is_dead_worker(error: BaseException) -> bool:
    return str(error).startswith("DataLoader worker (pid")


class _Tasks(Dataset[tuple[int, Outcome]]):
    def __init__(self, jobs: Sequence[Job], cache: Cache, wait: bool, workers: int) -> None:
        self.jobs, self.cache, self.wait = jobs, cache, wait
        self.current = multiprocessing.RawArray("q", [IDLE] * max(1, workers))
        """Each worker's job, in shared memory so that it outlives a crash."""

    def __len__(self) -> int:
        return len(self.jobs)

    def __getitem__(self, index: int) -> tuple[int, Outcome]:
        worker = info.id if (info := get_worker_info()) else 0
        self.current[worker] = index
        try:
            outcome: Outcome = self._build(*self.jobs[index])
        except (InputError, OSError) as error:  # Raised here, it would arrive as a traceback.
            outcome = error
        self.current[worker] = IDLE
        return index, outcome

    def in_progress(self) -> list[str]:
        return [str(self.jobs[index][0].record) for index in self.current if index != IDLE]

    def _build(self, video: Video, products: Sequence[Cached]) -> list[Summary]:
        """Videos whose entries share a folder share a lock, which bounds the number of locks."""
        folders = [self.cache.path(video, product).parent for product in products]
        with cache_lock(self.cache.folder, folders[0].name, self.wait):
            for folder in folders:
                remove_leftovers(folder)
            stored = {product: self.cache.summary(video, product) for product in products}
            made = self.cache.build(video, [p for p in products if stored[p] is None])
        return [stored[p] or (len(made[p].items), made[p].note) for p in products]


def _pool(tasks: _Tasks, workers: int) -> Iterator[tuple[int, Outcome]]:
    """A DataLoader is the process pool: its workers use one thread each and die with us."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return iter(
            DataLoader(
                tasks,
                batch_size=None,
                num_workers=workers if workers > 1 else 0,
                collate_fn=tuple,  # Leaves each outcome as it is.
                in_order=False,
                generator=torch.Generator(),
            )
        )
