"""Refusing to test a model on what it has seen."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from data_modules.cache.store import Video
from data_modules.errors import InputError

log = logging.getLogger(__name__)


def refuse_leaks(seen: Sequence[Video], test: Sequence[Video]) -> int:
    """Refuse a test video that is a training or dev file, or a copy of one in another dataset.

    Returns the count of copies within one dataset, which some benchmarks were published with.
    """
    by_digest = defaultdict(list)
    for video in seen:
        by_digest[video.digest].append(video.record)
    copies, leaks = 0, []
    for video in test:
        record, twins = video.record, by_digest.get(video.digest, [])
        copies += bool(twins)
        leaks += [
            f"{record} = {twin}"
            for twin in twins
            if twin.dataset != record.dataset or twin.files[0].samefile(record.files[0])
        ][:1]
    if leaks:
        raise leak_error(leaks)
    if copies:
        log.warning(f"{copies} test videos are copies of training or dev videos of their dataset.")
    return copies


def leak_error(leaks: Sequence[str]) -> InputError:
    return InputError(
        f"{len(leaks)} test videos are also training, dev or calibration videos: "
        f"{'; '.join(leaks[:3])}. Remove them from the sources or from the target."
    )
