"""Filling the cache: what it lacks, the disk that this takes, and the workers that make it.

The work goes to every core, and is shared with any other process that wants the same entries.
"""

import logging
import math
import multiprocessing
import re
import shutil
import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from data_modules.cache.store import Cache, Cached, Summary, Video
from data_modules.catalog.records import Record
from data_modules.cores import cores_name, share, usable_cores
from data_modules.errors import InputError, UnreadableError
from data_modules.media.clips import open_clip
from data_modules.media.products import NO_FACE, UNREADABLE
from data_modules.progress import noun_for, progress_bar
from data_modules.storage.digests import file_digests, video_digest
from data_modules.storage.files import BusyError, cache_lock, is_image, remove_leftovers

Job = tuple[Video, list[Cached]]
"""A video, and the products that the cache lacks of it."""

BLOCK = 4096
ITEM_HEADERS = 700
MOST_MEASURED = 16


def require_space(jobs: Sequence[Job], cache: Cache) -> str:
    """Refuse jobs that the disk has no room for. Returns the estimate, in words."""
    needed = needed_bytes(jobs)
    free = shutil.disk_usage(next(filter(Path.exists, (cache.folder, *cache.folder.parents)))).free
    estimate = (
        f"{len(jobs)} {_noun(jobs)}s will take about {_size(needed)} of the {_size(free)} free in "
        f"{cache.folder}."
    )
    if needed > free:
        raise InputError(
            f"Not enough disk space. {estimate} Free some, or set $FAS_CACHE to a folder on a "
            "larger disk."
        )
    return estimate


def _noun(jobs: Sequence[Job]) -> str:
    return noun_for(video.record.path for video, _ in jobs)


def needed_bytes(jobs: Sequence[Job]) -> int:
    typical = _typical_length([video for video, _ in jobs if not _pictures(video)])
    entries = (p.item_sizes(_pictures(v) or typical) for v, products in jobs for p in products)
    sizes = (sum(items) + ITEM_HEADERS * len(items) for items in entries)
    return sum(math.ceil(size / BLOCK) * BLOCK for size in sizes)


def _pictures(video: Video) -> int:
    """Its image files; none if it is a video file."""
    names = video.record.frames or (video.record.path,)
    return len(names) if is_image(names[0]) else 0


def _typical_length(videos: Sequence[Video]) -> int:
    """The mean over a few, as counting a video's frames reads all of it."""
    lengths = []
    for video in videos[:: max(MOST_MEASURED, len(videos) // MOST_MEASURED)]:
        with suppress(UnreadableError):  # Preparation will name it.
            lengths.append(open_clip(video.record.files).length)
    return round(fmean(lengths or [1]))


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


IDLE = -1
NO_MEMORY = re.compile("out of memory|can't allocate|Insufficient memory|ALLOC_FAILED|bad_alloc")
"""In the words of CUDA, torch, OpenCV, cuBLAS and C++."""
MAIN_GUARD = (
    'A script of your own must do its work under `if __name__ == "__main__":`, as each worker may '
    "import it again."
)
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
        if not tasks.in_progress() and is_dead_worker(error):
            raise InputError(
                f"A preparation worker stopped, and no video is at fault. {MAIN_GUARD} If memory "
                "ran out, lower --data.num_workers."
            ) from error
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
            missing = [product for product in products if stored[product] is None]
            made = self.cache.build(video, missing) if missing else {}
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


log = logging.getLogger(__name__)

MAX_WORKERS = 32
FEW = 32
"""So few videos are prepared without a word on disk space, and without waiting for a turn."""

RequiredEntries = Mapping[Record, Sequence[Cached]]
"""The products wanted for each record. The first decides whether the record can be used."""


def prepare(
    required: RequiredEntries, cache: Cache, workers: int | None = None
) -> dict[Record, Video]:
    """Make whatever the cache lacks. A video that fails is marked, and stops nothing."""
    return Preparation(cache).prepare(required, workers)


class Preparation:
    """Looks at each file and cache entry once, for all the runs and steps of one command."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self._digests: dict[Hashable, str | OSError] = {}
        self._summaries: dict[Hashable, Summary] = {}
        self._checked: set[Cached] = set()

    def identify(self, records: Iterable[Record]) -> dict[Record, Video]:
        """Hash each record's files, and decode nothing."""
        keys = {record: (record.root, record.frames or record.path) for record in records}
        if new := {key: r.files for r, key in keys.items() if key not in self._digests}:
            self.cache.create()
            digests = file_digests((f for fs in new.values() for f in fs), self.cache.digests)
            for key, files in new.items():
                self._digests[key] = video_digest(files, digests)
        return {record: _video(record, self._digests[key]) for record, key in keys.items()}

    def pending(self, required: RequiredEntries) -> list[Job]:
        """What the cache lacks."""
        jobs = []
        for record, video in self.identify(required).items():
            wanted = dict.fromkeys(required[record]) if video.digest else {}
            if missing := [p for p in wanted if not self._is_cached(video, p)]:
                jobs.append((video, missing))
        return jobs

    def check(self, jobs: Sequence[Job]) -> None:
        """Fail now, before any worker starts, for want of a model or a library."""
        for product in {p for _, products in jobs for p in products} - self._checked:
            product.check()
            self._checked.add(product)

    def prepare(self, required: RequiredEntries, workers: int | None = None) -> dict[Record, Video]:
        jobs = self.pending(required)
        failures = self._fill(jobs, workers) if jobs else {}
        videos = self.identify(required)
        for record, video in videos.items():
            if record in failures:
                videos[record] = replace(video, problem=UNREADABLE, note=failures[record])
            elif not video.problem:
                count, note = self._summaries[video.key, required[record][0]]
                problem = "" if count else NO_FACE
                videos[record] = replace(video, count=count, note=note, problem=problem)
        return videos

    def _is_cached(self, video: Video, product: Cached) -> bool:
        """A missing entry is asked for again, as any process may make it meanwhile."""
        key = (video.key, product)
        if key not in self._summaries and (summary := self.cache.summary(video, product)):
            self._summaries[key] = summary
        return key in self._summaries

    def _fill(self, jobs: Sequence[Job], workers: int | None) -> dict[Record, str]:
        """Returns the failures. Videos that another process is at are left for last."""
        if getattr(multiprocessing.current_process(), "_inheriting", False):
            raise InputError(MAIN_GUARD)  # A spawned worker, which would wait for its own parent.
        self.check(jobs)
        estimate = require_space(jobs, self.cache)
        if many := len(jobs) > FEW:
            log.info(estimate)
        turn = self._turn() if many and workers is None else nullcontext()
        workers = min(MAX_WORKERS, usable_cores()) if workers is None else workers
        failures: dict[Record, str] = {}
        taken: list[Job] = []
        with turn, progress_bar("Preparing", len(jobs), _noun(jobs)) as bar:
            for queue, wait in ((jobs, False), (taken, True)):
                for (video, products), outcome in run_jobs(queue, self.cache, workers, wait):
                    if isinstance(outcome, BusyError):
                        taken.append((video, products))
                        continue
                    if isinstance(outcome, Exception):
                        failures[video.record] = str(outcome)
                    else:  # What the worker made counts, though its file may be gone by now.
                        keys = ((video.key, product) for product in products)
                        self._summaries.update(zip(keys, outcome, strict=True))
                    bar.update()
        return failures

    def _turn(self) -> AbstractContextManager[None]:
        """Commands that would each use all of the same cores use them one after the other."""
        notice = (
            "Waiting for another command that is preparing videos on these cores. With "
            "--data.num_workers, this one would start at once."
        )
        return cache_lock(self.cache.folder, f"{cores_name()}-{share.index}", notice=notice)


def _video(record: Record, digest: str | OSError) -> Video:
    if isinstance(digest, OSError):
        return Video(record, problem=UNREADABLE, note=digest.strerror or "")
    return Video(record, digest)


def report_problems(videos: Sequence[Video], most: int = 20) -> None:
    failed = [video for video in videos if video.problem]
    for video in failed[:most]:
        log.warning(f"Cannot use {video.record}: {video.reason}")
    if failed:
        live = sum(video.record.is_live for video in failed)
        counts = f"{live} live, {len(failed) - live} attack"
        noun = noun_for(video.record.path for video in videos)
        log.warning(
            f"{len(failed)} of {len(videos)} {noun}s cannot be used ({counts}). Replace those that "
            "are unreadable, and give missed faces' boxes in a manifest.csv."
        )
