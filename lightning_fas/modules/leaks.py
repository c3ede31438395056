"""What a model has seen, and the refusal to test or calibrate it on the same videos or people."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from data_modules.cache.store import Video
from data_modules.catalog.records import Dataset, Record
from data_modules.datamodule import AntiSpoofingData
from data_modules.errors import InputError
from data_modules.progress import noun_for
from data_modules.storage.digests import digest_of
from data_modules.storage.spelling import composed

log = logging.getLogger(__name__)

SPLIT_WORDS = re.compile("train(ing)?|test(ing)?|dev(el)?|val(id(ation)?)?", re.IGNORECASE)


@dataclass(frozen=True)
class Seen:
    """The part of one dataset that a model has seen. It holds hashes, and no names."""

    dataset: str
    videos: tuple[str, ...]
    subjects: tuple[str, ...] = ()
    calibration: bool = False
    """These videos only set the threshold."""

    @classmethod
    def of(cls, dataset: Dataset, videos: Iterable[Video], calibration: bool = False) -> "Seen":
        own = [video for video in videos if video.record.dataset == dataset.name]
        names = {_subject(dataset, video.record) for video in own} - {""}
        digests = tuple(sorted({video.digest for video in own} - {""}))
        return cls(
            _dataset_hash(dataset), digests, tuple(sorted(map(digest_of, names))), calibration
        )

    def overlaps(self, other: "Seen") -> bool:
        """Whether the two share a video, or a subject of one dataset."""
        people = self.dataset == other.dataset and set(self.subjects) & set(other.subjects)
        return bool(people or set(self.videos) & set(other.videos))


def refuse_leaks(
    seen: Sequence[Seen], data: AntiSpoofingData, videos: Sequence[Video], use: str = "test"
) -> int:
    """Refuse `videos` of the target that were seen, or that show a subject who was.

    Some benchmarks were published with one file under two subjects. Returns the count of those.
    """
    target = data.target
    assert target is not None
    same = _same_dataset(seen, data, target)
    excused = same if target.benchmark else []
    known = {digest for each in seen if each not in excused for digest in each.videos}
    subjects = {subject for each in same for subject in each.subjects}
    shared = [v for v in videos if digest_of(_subject(target, v.record)) in subjects]
    copied = {digest for each in excused for digest in each.videos}
    leaks = {*(v for v in videos if v.digest in known), *(v for v in shared if v.digest in copied)}
    noun = noun_for(video.record.path for video in videos)
    if names := sorted(str(video.record) for video in leaks):
        raise InputError(
            f"{len(names)} {use} {noun}s are also training, dev or calibration {noun}s: "
            f"{'; '.join(names[:3])}. Remove them from the sources or from the target."
        )
    if names := sorted({_subject(target, video.record) for video in shared}):
        raise InputError(
            f"{len(names)} {use} subjects of {target.name} are also in the model's training, dev "
            f"or calibration data: {', '.join(names[:20])}. Keep all of a subject's {noun}s in "
            "one split, or give different people different names."
        )
    if copies := sum(video.digest in copied for video in videos):
        log.warning(
            f"{copies} {use} {noun}s are this benchmark's copies of its training {noun}s. Keep "
            "them to compare with papers, and say so beside your figures."
        )
    return copies


def _same_dataset(seen: Sequence[Seen], data: AntiSpoofingData, target: Dataset) -> list[Seen]:
    """A subject is a name within one dataset. One that was moved is known by its files."""
    name, digests = _dataset_hash(target), set()
    if not target.benchmark and any(each.subjects and each.dataset != name for each in seen):
        digests = {video.digest for video in data.preparation.identify(target.records).values()}
    return [each for each in seen if each.dataset == name or not digests.isdisjoint(each.videos)]


def _dataset_hash(dataset: Dataset) -> str:
    """Equal for any form of one benchmark, and for `train.csv` and `test.csv` side by side."""
    if dataset.benchmark:
        return digest_of(dataset.origin, dataset.simulated)
    root, name = dataset.root.resolve(), re.sub(r"-\d+$", "", dataset.name)  # Twins are numbered.
    return digest_of(str(root.parent), SPLIT_WORDS.sub("", f"{root.name}/{name}"))


def _subject(dataset: Dataset, record: Record) -> str:
    return composed(dataset.subject_of(record))
