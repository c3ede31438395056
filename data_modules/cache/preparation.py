"""Filling the cache, on every core."""

import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from data_modules.cache.space import Job, require_space
from data_modules.cache.store import Cache, Cached, Summary, Video
from data_modules.cache.workers import run_jobs
from data_modules.catalog.records import Record
from data_modules.cores import cores_name, share, usable_cores
from data_modules.progress import progress_bar
from data_modules.storage.digests import file_digests, video_digest
from data_modules.storage.locks import BusyError, cache_lock

log = logging.getLogger(__name__)

NO_FACE, UNREADABLE = "no_face", "unreadable"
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
        self.check(jobs)
        estimate = require_space(jobs, self.cache)
        if many := len(jobs) > FEW:
            log.info(estimate)
        turn = self._turn() if many and workers is None else nullcontext()
        workers = min(MAX_WORKERS, usable_cores()) if workers is None else workers
        failures: dict[Record, str] = {}
        taken: list[Job] = []
        with turn, progress_bar("Preparing", len(jobs), "video") as bar:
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
        log.warning(f"{len(failed)} of {len(videos)} videos cannot be used ({counts}).")
