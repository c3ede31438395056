import os
import random
import shutil
from pathlib import Path

import av
import numpy as np
import PIL
import pytest

from data_modules.cache import folder as cache_folder
from data_modules.cache import store as cache_module
from data_modules.cache.preparation import Preparation, prepare
from data_modules.cache.store import Cache
from data_modules.catalog.records import Record
from data_modules.depth import DepthMaps
from data_modules.errors import UnreadableError
from data_modules.faces import FaceCrops
from data_modules.media.clips import open_clip
from data_modules.media.products import Entry, extract
from data_modules.segments import Segments

CROPS, SEGMENTS = FaceCrops(32, frames=2), Segments(16, 4, "none")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FAS_CACHE", str(tmp_path / "cache"))
    return Cache()


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that get opened for decoding."""
    names = []

    def counting(files, *args):
        names.append(files[0].name)
        return open_clip(files, *args)

    monkeypatch.setattr(cache_module, "open_clip", counting)
    return names


@pytest.fixture
def records(corpus, tmp_path):
    for number, file in enumerate(sorted(corpus.rglob("*.avi"))[:3]):
        shutil.copy(file, tmp_path / f"{number}.avi")
    return [Record("own", tmp_path, f"{number}.avi", "live") for number in range(3)]


def fill(cache, record, *products):
    return prepare({record: products}, cache, workers=0)[record]


def test_workers_store_exactly_what_was_extracted(cache, records):
    videos = prepare(dict.fromkeys(records, (CROPS, DepthMaps(CROPS))), cache, workers=2)
    for record, video in videos.items():
        (entry,) = extract(open_clip(record.files), [CROPS])
        assert video.count == len(entry.items) == 2
        assert np.array_equal(cache.read(video, CROPS, 1)["crop"], entry.items[1]["crop"])


def test_one_pass_serves_all_products_and_every_later_run(cache, records, decoded, tmp_path):
    fill(cache, records[0], CROPS, SEGMENTS, DepthMaps(CROPS))
    (tmp_path / "0.avi").rename(tmp_path / "moved.avi")
    moved = Record("other", tmp_path, "moved.avi", "attack")
    assert fill(cache, moved, SEGMENTS, CROPS, DepthMaps(CROPS, size=8)).count == 2
    assert decoded == ["0.avi"]


def test_a_changed_setting_or_file_is_never_served_stale(cache, records, decoded):
    first, file = fill(cache, records[0], CROPS), records[0].files[0]
    fill(cache, records[0], FaceCrops(32, margin=0.5, frames=2))
    before, content = file.stat(), bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fill(cache, records[0], CROPS).digest != first.digest
    assert len(decoded) == 3


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty"])
def test_a_damaged_entry_is_rebuilt(cache, records, damage):
    video = fill(cache, records[0], CROPS)
    crop, path = cache.read(video, CROPS, 1)["crop"], cache.path(video, CROPS)
    content = bytearray(path.read_bytes())
    content[content.index(crop.tobytes())] ^= 1
    path.write_bytes({"cut": content[:999], "flipped": content, "empty": b""}[damage])
    assert np.array_equal(cache.read(fill(cache, records[0], CROPS), CROPS, 1)["crop"], crop)


def test_a_full_disk_is_an_error_and_not_an_unreadable_video(cache, records, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match="No space"):
        prepare(dict.fromkeys(records, (SEGMENTS,)), cache, workers=2)
    assert not list(cache.folder.rglob("*.npz"))


def test_no_flipped_bit_is_ever_served(cache, records, monkeypatch):
    crops = FaceCrops(64, frames=1)
    video = fill(cache, records[0], crops)
    item, path = cache.read(video, crops, 0), cache.path(video, crops)
    whole, rng = path.read_bytes(), random.Random(0)
    monkeypatch.setattr(cache, "build", lambda *args: {crops: Entry([item])})
    pixels = whole.index(item["crop"].tobytes())
    for place in (*range(pixels), *range(pixels + item["crop"].size, len(whole))):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        assert cache.summary(video, crops) in (None, (1, video.note))
        np.testing.assert_equal(cache.read(video, crops, 0), item)


def test_a_video_replaced_during_a_run_is_not_stored_under_the_old_hash(cache, records):
    video = fill(cache, records[0], CROPS)
    shutil.copy(records[1].files[0], records[0].files[0])
    with pytest.raises(UnreadableError, match="replaced"):
        cache.build(video, [SEGMENTS])
    assert cache.summary(video, SEGMENTS) is None


@pytest.mark.parametrize("exists", [False, True])
def test_faces_are_for_the_owner_alone_under_any_umask(cache, records, exists, request):
    umask = os.umask(0)
    request.addfinalizer(lambda: os.umask(umask))
    if exists:
        cache.folder.mkdir(parents=True)
    fill(cache, records[0], CROPS, DepthMaps(CROPS))
    made = [path for path in cache.folder.rglob("*") if path.parent != cache.digests]
    made += [] if exists else [cache.folder, cache.folder.parent]
    assert {path.stat().st_mode & 0o777 for path in made} == {0o600, 0o700}


def test_the_command_measures_and_clears_only_what_is_ours(cli, cache, records, tmp_path):
    assert f"{cache.folder}: 0 files" in cli("cache").out
    entry = cache.path(fill(cache, records[0], CROPS, DepthMaps(CROPS)), CROPS)
    places = [cache.folder / "own" / "ab", cache.folder.parent / "models", tmp_path / "linked"]
    kept = [*(place / entry.name for place in places), entry.with_name("notes.npz")]
    for file in kept:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("precious")
    (entry.parents[1] / "00").symlink_to(tmp_path / "linked")
    entry.with_name(".0123456789ab.npz").write_bytes(bytes(2_000_000))
    assert "6 files, 2.0 MB" in cli("cache").out
    assert entry.exists()
    assert "6 files" in cli("cache", "--clear").out
    assert set(cache.folder.parent.rglob("*.*")) == set(kept) - {kept[2]}
    assert kept[2].exists()
    assert fill(cache, records[0], CROPS).count == 2


def test_an_entry_deleted_during_preparation_is_no_missing_face(cache, records, monkeypatch):
    write = Cache.write

    def write_and_lose(self, *args):
        write(self, *args)
        shutil.rmtree(self.folder)

    monkeypatch.setattr(Cache, "write", write_and_lose)
    video = fill(cache, records[0], CROPS, DepthMaps(CROPS))
    assert (video.count, video.problem) == (2, "")
    assert cache.read(video, DepthMaps(CROPS), 1)["has_depth"]


def edit(monkeypatch, name, addition):
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + addition * p.match(name))


@pytest.mark.parametrize(
    ("change", "rebuilt"),
    [
        (lambda patch: edit(patch, "faces/crops.py", b"# Why.\n"), 0),
        (lambda patch: edit(patch, "faces/crops.py", b"x = 1\n"), 2),
        (lambda patch: edit(patch, "depth/maps.py", b"x = 1\n"), 1),
        (lambda patch: edit(patch, "media/videos.py", b"x = 1\n"), 3),
        (lambda patch: patch.setattr(cache_folder, "_decoders", lambda: ["av 99"]), 3),
    ],
)
def test_other_code_or_another_decoder_makes_new_entries(
    cli, cache, records, monkeypatch, change, rebuilt
):
    products = (CROPS, SEGMENTS, DepthMaps(CROPS))
    fill(cache, records[0], *products)
    change(monkeypatch)
    fill(Cache(), records[0], *products)
    assert len(list(cache.folder.rglob("*.npz"))) == 3 + rebuilt
    assert (f"another decoder: {2 * rebuilt} files" in cli("cache").out) == bool(rebuilt)
    cli("cache", "--prune")
    assert len(list(cache.folder.rglob("*.npz"))) == 3
    assert not Preparation(Cache()).pending({records[0]: products})


def test_the_key_names_the_decoders_versions():
    assert {f"av {av.__version__}", f"pillow {PIL.__version__}"} < set(cache_folder._decoders())
