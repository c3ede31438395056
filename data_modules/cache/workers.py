"""The processes that fill the cache, and share that work with any others."""

import multiprocessing
import re
import warnings
from collections.abc import Callable, Iterator, Sequence

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from data_modules.cache.space import Job
from data_modules.cache.store import Cache, Cached, Video
from data_modules.errors import InputError, UnreadableError
from data_modules.storage.locks import BusyError, cache_lock, remove_leftovers

IDLE = -1
NO_MEMORY = re.compile("out of memory|can't allocate|Insufficient memory|ALLOC_FAILED|bad_alloc")
"""In the words of CUDA, torch, OpenCV, cuBLAS and C++."""


def run_jobs(
    jobs: Sequence[Job], cache: Cache, workers: int, wait: bool, tick: Callable[[], object]
) -> list[tuple[Job, UnreadableError | BusyError]]:
    """Returns the jobs that met an UnreadableError, or unless we `wait` a BusyError."""
    workers, left = min(workers, len(jobs)), []
    tasks = _Tasks(jobs, cache, wait, workers)
    try:
        for index, failure in _pool(tasks, workers):
            if isinstance(failure, UnreadableError | BusyError):
                left.append((jobs[index], failure))
            elif failure:
                raise failure
            tick()
    except Exception as error:
        if not (is_out_of_memory(error) or is_dead_worker(error)):
            raise
        raise InputError(
            "A preparation worker crashed or ran out of memory. Finished videos are kept. Lower "
            "--data.num_workers and run the command again. If that fails too, remove the video "
            f"at fault, which is among: {', '.join(tasks.in_progress())}."
        ) from error
    return left


def is_out_of_memory(error: BaseException) -> bool:
    exhausted = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return exhausted or (not isinstance(error, InputError) and bool(NO_MEMORY.search(str(error))))


def is_dead_worker(error: BaseException) -> bool:
    return str(error).startswith("DataLoader worker (pid")


class _Tasks(Dataset[tuple[int, Exception | None]]):
    def __init__(self, jobs: Sequence[Job], cache: Cache, wait: bool, workers: int) -> None:
        self.jobs, self.cache, self.wait = jobs, cache, wait
        self.current = multiprocessing.RawArray("q", [IDLE] * max(1, workers))
        """Each worker's job, in shared memory so that it outlives a crash."""

    def __len__(self) -> int:
        return len(self.jobs)

    def __getitem__(self, index: int) -> tuple[int, Exception | None]:
        worker = info.id if (info := get_worker_info()) else 0
        self.current[worker], failure = index, None
        try:
            self._build(*self.jobs[index])
        except (InputError, OSError) as error:  # Raised here, it would arrive as a traceback.
            failure = error
        self.current[worker] = IDLE
        return index, failure

    def in_progress(self) -> list[str]:
        return [str(self.jobs[index][0].record) for index in self.current if index != IDLE]

    def _build(self, video: Video, products: Sequence[Cached]) -> None:
        """Videos whose entries share a folder share a lock, which bounds the number of locks."""
        folders = [self.cache.path(video, product).parent for product in products]
        with cache_lock(self.cache.folder, folders[0].name, self.wait):
            for folder in folders:
                remove_leftovers(folder)
            if missing := [p for p in products if self.cache.summary(video, p) is None]:
                self.cache.build(video, missing)


def _pool(tasks: _Tasks, workers: int) -> Iterator[tuple[int, Exception | None]]:
    """A DataLoader is the process pool: its workers use one thread each and die with us."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return iter(
            DataLoader(
                tasks,
                batch_size=None,
                num_workers=workers if workers > 1 else 0,
                in_order=False,
                generator=torch.Generator(),
            )
        )
