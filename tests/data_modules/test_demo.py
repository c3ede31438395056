import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest

from data_modules.demo import corpus, recording, write_corpus
from data_modules.demo.camera import CAMERAS
from data_modules.demo.plan import DATASETS, Take, plan_takes
from data_modules.demo.scene import load_portraits
from data_modules.errors import InputError
from data_modules.media.clips import open_clip
from data_modules.storage.files import list_files

FRAMES = 2
TAKES = plan_takes()
KINDS = {"live", "print", "replay"}
ONE_OF_EACH_FORMAT = list({Path(take.path).suffix: take for take in TAKES}.values())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_corpus(folder, frames=FRAMES)
    return folder


@pytest.fixture
def interrupted(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "demo")
    for take in ONE_OF_EACH_FORMAT:
        (folder / take.dataset / take.path).unlink()
    return folder


@pytest.fixture(scope="module")
def portraits():
    return load_portraits()


def contents(folder):
    return {path: (folder / path).read_bytes() for path in list_files(folder)}


def split_of(take, folder):
    if take.dataset != "msu_mfsd":
        return re.split("[_/]", take.path.lower())[0].removesuffix("el")
    lists = {split: folder / f"msu_mfsd/{split}_sub_list.txt" for split in ("train", "test")}
    (split,) = (s for s, path in lists.items() if f"{take.subject:02d}" in path.read_text().split())
    return split


def test_every_clip_decodes_at_its_cameras_size_and_is_unique(finished):
    for take in TAKES:
        frames = open_clip([finished / take.dataset / take.path]).frames(lambda _: True)
        assert [frame.shape[1::-1] for _, frame in frames] == [CAMERAS[take.dataset].size] * FRAMES
    clips = {data for path, data in contents(finished).items() if not path.endswith(".txt")}
    assert len(clips) == len(TAKES)


@pytest.mark.parametrize("dataset", DATASETS)
def test_splits_share_no_subject_and_each_subject_has_every_kind(finished, dataset):
    kinds, subjects = defaultdict(set), defaultdict(set)
    for take in (take for take in TAKES if take.dataset == dataset):
        kinds[take.subject].add(take.kind)
        subjects[split_of(take, finished)].add(take.subject)
    has_dev = dataset in ("oulu_npu", "replay_attack")
    assert set(subjects) == ({"train", "dev", "test"} if has_dev else {"train", "test"})
    assert len(subjects["train"]) == 6
    assert sum(map(len, subjects.values())) == len(kinds)
    assert all(found == KINDS for found in kinds.values())


@pytest.mark.parametrize("fold", range(1, 7))
def test_the_strictest_oulu_protocol_has_every_kind_in_every_split(fold):
    # Each split of protocol 4 is a subset of the same split of protocols 1, 2 and 3.
    kinds = defaultdict(set)
    for take in (take for take in TAKES if take.dataset == "oulu_npu"):
        phone, session, _, access = map(int, Path(take.path).stem.split("_"))
        if take.path.startswith("Test"):
            admitted = phone == fold and session == 3 and access in (1, 3, 5)
        else:
            admitted = phone != fold and session in (1, 2) and access in (1, 2, 4)
        if admitted:
            kinds[Path(take.path).parent.name].add(take.kind)
    assert kinds == {"Train_files": KINDS, "Dev_files": KINDS, "Test_files": KINDS}


def test_clips_span_two_segments_and_their_length_hides_the_label():
    lengths = np.array([recording.clip_length(take, seed=0) for take in TAKES])
    live = np.array([take.kind == "live" for take in TAKES])
    assert (lengths.min(), lengths.max()) == (80, 100)
    assert abs(lengths[live].mean() - lengths[~live].mean()) < 2.5


def departure_from_a_plane(frames):
    """How far, in pixels, tracked corners stray from the homography that fits them best."""
    first, *others = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
    inside = np.pad(np.ones(np.subtract(first.shape, 60), np.uint8), 30)
    corners = cv2.goodFeaturesToTrack(first, 80, 0.01, 6, mask=inside)
    errors = []
    for other in others:
        moved = cv2.calcOpticalFlowPyrLK(first, other, corners, None)[0]
        fitted = cv2.perspectiveTransform(corners, cv2.findHomography(corners, moved)[0])
        errors.append(np.median(np.linalg.norm(fitted - moved, axis=-1)))
    return max(errors)


@pytest.mark.parametrize("dataset", DATASETS)
def test_a_print_moves_as_a_plane_and_a_live_head_does_not(portraits, dataset):
    departures = {}
    for kind in ("live", "print"):
        take = next(take for take in TAKES if (take.dataset, take.kind) == (dataset, kind))
        frames = list(recording.render(take, portraits, seed=0, length=40))
        departures[kind] = departure_from_a_plane(frames[::8])
    assert departures["print"] < 0.4 < 0.8 < departures["live"]


def test_attacks_lose_contrast_in_every_domain(finished):
    contrasts = defaultdict(list)
    for take in TAKES:
        _, frame = next(open_clip([finished / take.dataset / take.path]).frames(lambda _: True))
        contrasts[take.dataset, take.kind].append(frame[40:-40, 40:-40].std())
    for (dataset, kind), values in contrasts.items():
        assert kind == "live" or np.mean(values) < 0.9 * np.mean(contrasts[dataset, "live"])


def test_seeds_and_subjects_look_different(portraits):
    first, other_seed, other_subject = (
        next(recording.render(Take("oulu_npu", "clip.avi", subject, "live"), portraits, seed, 1))
        for subject, seed in [(1, 0), (1, -1), (3, 0)]
    )
    assert cv2.absdiff(first, other_seed).mean() > 10
    assert cv2.absdiff(first, other_subject).mean() > 10


def test_a_second_run_writes_only_what_is_missing_with_the_same_bytes(finished, interrupted):
    kept = {path: (interrupted / path).stat().st_ino for path in list_files(interrupted)}
    write_corpus(interrupted, frames=FRAMES)
    assert contents(interrupted) == contents(finished)
    assert kept == {path: (interrupted / path).stat().st_ino for path in kept}


def test_a_finished_corpus_imports_nothing_heavy(finished):
    script = (
        "import pathlib, sys; from data_modules.demo import write_corpus;"
        f"write_corpus(pathlib.Path(sys.argv[1]), frames={FRAMES});"
        "assert not {'cv2', 'numpy', 'torch'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, finished], check=True, cwd=Path(__file__).parents[2]
    )


def test_a_real_dataset_is_refused_before_anything_is_written(tmp_path):
    (tmp_path / "msu_mfsd").mkdir()
    (tmp_path / "msu_mfsd/train_sub_list.txt").write_bytes(b"mine")
    with pytest.raises(InputError, match=r"msu_mfsd.*real dataset.*another folder"):
        write_corpus(tmp_path, frames=FRAMES)
    assert contents(tmp_path) == {"msu_mfsd/train_sub_list.txt": b"mine"}


@pytest.mark.parametrize(("seed", "frames", "bump"), [(1, FRAMES, 0), (0, None, 0), (0, FRAMES, 1)])
def test_corpora_are_never_mixed(interrupted, monkeypatch, seed, frames, bump):
    monkeypatch.setattr(corpus, "VERSION", corpus.VERSION + bump)
    before = list_files(interrupted)
    with pytest.raises(InputError, match="another seed, clip length or generator version"):
        write_corpus(interrupted, seed, frames=frames)
    assert list_files(interrupted) == before


def test_a_failed_encoder_is_an_error_and_leaves_no_file(interrupted, monkeypatch):
    monkeypatch.setattr(recording, "CODECS", dict.fromkeys(recording.CODECS, "none"))
    before = set(interrupted.rglob("*"))
    with pytest.raises(InputError, match="could not write"):
        write_corpus(interrupted, frames=FRAMES)
    assert set(interrupted.rglob("*")) == before


def test_bad_arguments_are_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write the demo corpus"):
        write_corpus(tmp_path / "file")
    with pytest.raises(InputError, match="0 frames"):
        write_corpus(tmp_path, frames=0)
