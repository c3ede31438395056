"""Folders as people have them give the records of a clean one."""

import os
import unicodedata

import pytest

from data_modules.catalog import Catalog
from data_modules.catalog.splits import make_splits
from data_modules.errors import InputError
from data_modules.storage.files import find_media

NAMES = ("José", "Zoë Å", "François", "Søren", "Ngọc", "민준", "Renée", "Björn", "Inés", "Noël")
FILES = [f"{label}/{name}.mp4" for label in ("live", "attack") for name in NAMES]
LITTER = [
    *("live/._José.mp4", "live/Thumbs.db", "live/desktop.ini", ".DS_Store", "._manifest.csv"),
    *("__MACOSX/live/a.mp4", "live/@eaDir/José.mp4/SYNOVIDEO.jpg", "$Recycle.Bin/live/a.mp4"),
]


def nfd(text):
    return unicodedata.normalize("NFD", text)


def tree(root, files):
    for file in map(root.joinpath, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    return root


def records(folder):
    return Catalog().open(str(folder)).records


@pytest.mark.parametrize("wrapper", ["", "my data (1)/my data/"])
@pytest.mark.parametrize("spell", [str, nfd, str.upper])
def test_a_tree_reads_and_splits_the_same_however_it_is_stored(cli, tmp_path, wrapper, spell):
    files = [wrapper + spell(file) for file in FILES]
    tree(tmp_path, [*files, *(wrapper + file for file in LITTER)])
    call = cli("index", tmp_path)
    assert [row["path"] for row in call.rows] == sorted(files)
    assert [row["label"] for row in call.rows] == ["attack"] * 10 + ["live"] * 10
    assert "warning" not in call.err


def test_the_dev_set_does_not_depend_on_how_accents_are_stored(tmp_path):
    def dev(folder, spell):
        dataset = Catalog().open(str(tree(tmp_path / folder, map(spell, FILES))))
        return {nfd(record.path) for record in make_splits([dataset], None).dev}

    assert dev("linux", str) == dev("mac", nfd)


@pytest.mark.parametrize(("on_disk", "listed"), [(nfd, str), (str, nfd), (str.upper, str.lower)])
def test_a_manifest_finds_files_that_are_spelled_otherwise(cli, tmp_path, on_disk, listed):
    files = [f"Données/{file}" for file in FILES]
    tree(tmp_path, map(on_disk, files))
    rows = "".join(f"{listed(file)},live\n" for file in [*files, "gone/a.mp4"])
    (tmp_path / "Manifest.CSV").write_text(f"path,label\n{rows}", encoding="utf-8")
    call = cli("index", tmp_path)
    assert {row["path"] for row in call.rows} == {*map(on_disk, files), listed("gone/a.mp4")}
    assert "1 of 21 files were not found, such as gone/a.mp4 on line 22" in call.err


def test_a_person_or_an_attack_type_is_one_in_any_spelling(tmp_path):
    rows = f"a,fake,José,print\nb,fake,{nfd('José')},Print\nc,fake,José,print\n"
    (tmp_path / "manifest.csv").write_text(f"path,label,subject,attack_type\n{rows}", "utf-8")
    assert {(r.subject, r.attack_type) for r in records(tmp_path)} == {("José", "print")}


def test_a_wrapped_manifest_gives_a_dataset_of_the_outer_folders_name(tmp_path):
    inner = tree(tmp_path / "office" / "export", FILES)
    (inner / "manifest.csv").write_text("path,label\nlive/Søren.mp4,live\n", encoding="utf-8")
    (record,) = records(inner.parent)
    assert (str(record), record.root) == ("office/live/Søren.mp4", inner)


def test_a_manifest_that_is_not_read_is_mentioned(cli, tmp_path):
    tree(tmp_path, [*FILES, "manifest.xlsx"])
    assert "manifest.xlsx is not read" in cli("index", tmp_path).err


def test_links_are_followed_and_a_loop_ends(tmp_path):
    store, linked = tree(tmp_path / "store", FILES), tmp_path / "linked"
    (linked / "attack").mkdir(parents=True)
    (linked / "live").symlink_to(store / "live")
    (linked / "attack" / "up").symlink_to(linked)
    for file in (store / "attack").iterdir():
        (linked / "attack" / file.name).symlink_to(file)
    assert [record.path for record in records(linked)] == sorted(FILES)


def test_a_link_to_a_benchmark_is_not_a_second_copy(tmp_path):
    tree(tmp_path, ["OULU NPU/Train_files/1_1_01_1.AVI", "OULU NPU/Test_files/1_1_36_2.avi"])
    (tmp_path / "oulu").symlink_to("OULU NPU")
    assert [record.label for record in Catalog(tmp_path).open("O").records] == ["attack", "live"]


def test_a_name_that_is_not_text_is_named(cli, tmp_path):
    tree(tmp_path, [*FILES, os.fsdecode(b"live/Jos\xe9.mp4")])
    assert "not UTF-8" in cli("index", tmp_path, fails=True).err
    with pytest.raises(InputError, match=r"live/Jos.*not UTF-8"):
        find_media([tmp_path])
