"""The audit finds what was planted, and nothing in clean data."""

import json
import shutil

import cv2
import numpy as np
import pytest

from data_modules.cache import preparation
from data_modules.cache import store as cache
from data_modules.catalog.records import Dataset, Record
from lightning_fas.audit import duplicates
from lightning_fas.audit.census import shared_subjects
from lightning_fas.audit.profiles import Profile


@pytest.fixture(autouse=True)
def _one_process(monkeypatch):
    monkeypatch.setattr(preparation, "usable_cores", lambda: 1)


@pytest.fixture
def audit(cli):
    return lambda *args: json.loads(cli("audit", *args, "--json").out)


def picture(seed, side=128):
    coarse = np.random.default_rng(seed).integers(40, 160, (8, 8, 3), dtype=np.uint8)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def write_set(folder, seed=0, attack=lambda image: image, count=24):
    """Stills with face boxes. Each subject has one of each class; the last third is for test."""
    folder.mkdir(exist_ok=True)
    (folder / "manifest.csv").write_text("path,label,subject,split,x,y,width,height\n")
    for number in range(count):
        label, image = ("live", "attack")[number % 2], picture([seed, number])
        cv2.imwrite(str(folder / f"{number}.png"), attack(image) if number % 2 else image)
        add(folder, f"{number}.png", label, number // 2, ("train", "test")[number >= count * 2 / 3])
    return folder


def add(folder, path, label, subject, split, box="16,16,32,32"):
    with (folder / "manifest.csv").open("a") as manifest:
        manifest.write(f"{path},{label},{subject},{split},{box}\n")


def write_video(path, seeds, side, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 10, (side, side))
    for seed in np.repeat(seeds, 3):
        writer.write(picture(seed, side))
    writer.release()


def warnings(result):
    return [finding["kind"] for finding in result["findings"] if finding["level"] == "warning"]


def strong(result):
    return {name for name, each in result["datasets"][0]["shortcuts"].items() if each["strong"]}


def test_clean_data_raises_nothing(cli, audit, tmp_path):
    result = audit(write_set(tmp_path / "a"), write_set(tmp_path / "b", seed=1))
    assert (warnings(result), result["duplicates"]) == ([], [])
    counts = {"train": {"live": 8, "attack": 8}, "test": {"live": 4, "attack": 4}}
    assert result["datasets"][0]["counts"] == counts
    assert cli("audit", tmp_path / "a").out.endswith("No leak or shortcut was found.\n")


@pytest.mark.parametrize(("shift", "words"), [(60, "are brighter"), (-30, "are darker")])
def test_brightness_is_flagged_either_way_round(cli, audit, tmp_path, shift, words):
    write_set(tmp_path, attack=lambda image: np.clip(image + float(shift), 0, 255).astype("uint8"))
    brightness = audit(tmp_path)["datasets"][0]["shortcuts"]["brightness"]
    assert brightness["attack_median"] - brightness["live_median"] == pytest.approx(shift, abs=4)
    assert f"  brightness, AUC 100.00%: attacks {words}\n" in cli("audit", tmp_path).out


@pytest.mark.parametrize(("count", "flagged"), [(24, {"resolution", "file_size"}), (6, set())])
def test_a_shortcut_needs_enough_videos_to_be_no_accident(audit, tmp_path, count, flagged):
    write_set(tmp_path, attack=lambda image: cv2.resize(image, (64, 64)), count=count)
    assert strong(audit(tmp_path)) == flagged


def test_real_replays_are_brighter(audit, shared):
    result = audit(shared / "replayed-faces/light-1")
    assert "brightness" in strong(result)
    assert result["datasets"][0]["shortcuts"]["brightness"]["attacks_higher"]


def test_planted_copies_are_found(audit, tmp_path):
    a, b = write_set(tmp_path / "a"), write_set(tmp_path / "b", seed=1)
    shutil.copy(a / "0.png", b / "same.png")
    add(b, "same.png", "live", 50, "train")
    cv2.imwrite(str(a / "small.jpg"), picture([0, 2], 80), [cv2.IMWRITE_JPEG_QUALITY, 60])
    add(a, "small.jpg", "live", 51, "test")
    shutil.copy(a / "4.png", a / "swapped.png")
    add(a, "swapped.png", "attack", 52, "train")
    result = audit(a, b)
    assert result["duplicates"] == [
        {"between": "datasets", "identical": True, "files": ["a/0.png", "b/same.png"]},
        {"between": "splits", "identical": False, "files": ["a/2.png", "a/small.jpg"]},
        {"between": "classes", "identical": True, "files": ["a/4.png", "a/swapped.png"]},
    ]
    assert warnings(result) == ["duplicates"] * 3


def test_a_video_is_a_copy_only_if_it_is_alike_throughout(audit, tmp_path):
    write_set(tmp_path, count=0)
    for name, seeds, side, codec, split in [
        ("original.avi", [1, 2, 3], 128, "MJPG", "train"),
        ("recoded.mp4", [1, 1, 2, 2, 3, 3], 96, "mp4v", "test"),
        ("same start.avi", [1, 2, 4], 128, "MJPG", "test"),
    ]:
        write_video(tmp_path / name, seeds, side, codec)
        add(tmp_path, name, "live", name, split)
    result = audit(tmp_path)
    (copies,) = result["duplicates"]
    assert [file.split("/")[1] for file in copies["files"]] == ["original.avi", "recoded.mp4"]
    assert "(train) has no attack videos" in result["findings"][1]["message"]


def test_a_long_recording_takes_few_comparisons_and_hides_no_copy(monkeypatch, tmp_path):
    frames = picture(0, 32)[..., 0] + np.random.default_rng(0).integers(3, size=(600, 1, 32, 32))
    profiles = [
        Profile(
            Record("d", tmp_path, str(n), "live", split="train" if n else "test"), str(n), f, {}
        )
        for n, f in enumerate(frames)
    ]
    calls, compare = [], duplicates._look_alike
    monkeypatch.setattr(duplicates, "_look_alike", lambda *p: calls.append(p) or compare(*p))
    assert [copies.between for copies in duplicates.find_copies(profiles)] == ["splits"]
    assert len(calls) < 5 * len(profiles)


def test_a_subject_in_two_splits_is_named(audit, tmp_path):
    cv2.imwrite(str(write_set(tmp_path / "a") / "new.png"), picture(99))
    add(tmp_path / "a", "new.png", "live", 3, "test")
    (finding,) = audit(tmp_path / "a")["findings"]
    assert finding["message"].startswith("a train and a test share subjects: 3.")


@pytest.mark.parametrize(
    ("origins", "subject", "certain"),
    [
        (("oulu_npu", "casia_fasd"), "7", []),
        (("oulu_npu", ""), "7", []),
        (("oulu_npu", "oulu_npu"), "7", [True]),
        (("", ""), "s07", [False]),
        (("", ""), "anna", [True]),
        (("", ""), "", []),
    ],
)
def test_numbers_that_coincide_are_not_shared_subjects(tmp_path, origins, subject, certain):
    datasets = [
        Dataset(
            name, tmp_path / name, [Record(name, tmp_path, "x", "live", subject)], origin=origin
        )
        for name, origin in zip("ab", origins, strict=True)
    ]
    assert [shared.certain for shared in shared_subjects(datasets)] == certain


def test_files_that_cannot_be_used_are_named_by_class(audit, tmp_path):
    write_set(tmp_path, count=6)
    (tmp_path / "0.png").write_text("<html>")
    (tmp_path / "1.png").unlink()
    for name, level in (("black.png", 0), ("white.png", 255)):
        cv2.imwrite(str(tmp_path / name), np.full((64, 64, 3), level, np.uint8))
        add(tmp_path, name, "attack", 0, "train", box=",,,")
    result = audit(tmp_path)
    (census,) = result["datasets"]
    assert census["no_face"] == {"live": [], "attack": ["black.png", "white.png"]}
    assert [list(files) for files in census["unreadable"].values()] == [["0.png"], ["1.png"]]
    assert warnings(result) == ["no_face", "unreadable"]


def test_a_second_audit_decodes_nothing(cli, monkeypatch, tmp_path):
    (write_set(tmp_path, seed=5, count=4) / "SIMULATED.txt").touch()
    first = cli("audit", tmp_path).out
    monkeypatch.delattr(cache, "open_clip")
    assert cli("audit", tmp_path).out == first
    assert "(simulated" in first


def test_a_dataset_is_not_compared_with_itself(cli, tmp_path):
    assert "named twice" in cli("audit", write_set(tmp_path, count=2), tmp_path, fails=True).err
