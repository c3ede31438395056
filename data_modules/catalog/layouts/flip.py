"""Frame dumps as FLIP lays them out: ready crops, two of each video, named after the video.

The stems carry the original names, so each benchmark's own reader labels them. They are datasets
of their own, because figures from two crops do not compare with figures from the videos.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from natsort import natsorted

from data_modules.catalog.folders import LABEL_WORDS
from data_modules.catalog.layouts import casia_fasd, celeba_spoof, msu_mfsd, oulu_npu, replay_attack
from data_modules.catalog.layouts.benchmark import Benchmark, Facts, Match, Reader, read_each
from data_modules.catalog.records import TRAIN, WHOLE_FRAME, Record

SOURCE = "https://github.com/koushiksrivats/FLIP (docs/datasets.md says how to make the crops)"


def join_frames(read: Reader) -> Reader:
    """A reader of ready crops that share a `video` group. `read` describes each video's first."""
    return partial(_read_videos, read)


def _read_videos(read: Reader, name: str, root: Path, matches: Sequence[Match]) -> list[Record]:
    videos = defaultdict(list)
    for match in matches:
        videos[match.string[: match.end("video")]].append(match)
    records = read(name, root, [frames[0] for frames in videos.values()])
    return [
        replace(
            record,
            path=video,
            frames=tuple(natsorted(frame.string for frame in frames)),
            boxes=(WHOLE_FRAME,),
        )
        for record, (video, frames) in zip(records, videos.items(), strict=True)
    ]


def _describe_still(field: dict[str, str]) -> Facts:
    return LABEL_WORDS[field["label"]], field["subject"], "", TRAIN, {}


def _is_casia(home: Path, tails: Sequence[str]) -> bool:
    """Anyone might name a frame 3_1_frame0.png, so look for a further sign of CASIA-FASD."""
    return home.name.lower() == "casia" or any("_HR_" in tail for tail in tails)


def _dump(
    folder: str,
    original: Benchmark,
    stem: str,
    published: int,
    confirm: Callable[[Path, Sequence[str]], bool] | None = None,
) -> Benchmark:
    return Benchmark(
        name=f"flip_{folder}",
        title=f"FLIP's {original.title} frames",
        pattern=rf"(?P<split>train|test)/(?:real|fake)/(?P<video>{stem})_frame\d+\.(?:png|jpg)",
        read=join_frames(original.read),
        tree=f"{folder}/{{train,test}}/{{real,fake}}/*_frame0.png",
        source=SOURCE,
        published=published,
        confirm=confirm,
        origin=original.name,
    )


_REPLAY_STEM = rf"(?:real_|(?:fixed|hand)_{replay_attack.DEVICE}){replay_attack.STEM}"

LAYOUTS = (
    _dump("oulu", oulu_npu.LAYOUT, oulu_npu.STEM, 3600),
    _dump("casia", casia_fasd.LAYOUT, rf"(?P<subject>\d+)_{casia_fasd.STEM}", 600, _is_casia),
    _dump("replay", replay_attack.LAYOUT, _REPLAY_STEM, 840),
    _dump("msu", msu_mfsd.LAYOUT, msu_mfsd.STEM, 280),
    Benchmark(
        name="flip_celeb",
        title="FLIP's CelebA-Spoof crops",
        pattern=r"(?P<label>real|fake)/(?P<subject>\d+)_(?:live|spoof)_\d{6}\.(?:jpg|png)",
        read=read_each(_describe_still, boxes=(WHOLE_FRAME,)),
        tree="celeb/{real,fake}/1_{live,spoof}_000001.jpg",
        source=SOURCE,
        published=80_000,
        origin=celeba_spoof.LAYOUT.name,
    ),
)
