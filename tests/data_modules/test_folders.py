"""Folders as people have them give the records of a clean one."""

import os
import unicodedata
from dataclasses import asdict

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


def described(folder):
    return {r.path: ",".join((r.label, r.subject, r.attack_type, r.split)) for r in records(folder)}


TREES = {
    "types": {
        "live": "live,,,",
        "attack/mask": "attack,,mask,",
        "attack/screen": "attack,,screen,",
    },
    "types of any name": {
        "real": "live,,,",
        "fake/Wax": "attack,,wax,",
        "fake/tablet/anna": "attack,,tablet,",
    },
    "types among people": {
        "live/anna": "live,,,",
        "spoof/anna/3D_mask": "attack,,3d_mask,",
        "spoof/anna/hologram": "attack,,hologram,",
        "spoof/anna_print_2": "attack,,print,",
    },
    "types on top": {
        "live": "live,,,",
        "print/paper": "attack,,print,",
        "mask": "attack,,mask,",
        "photo_attack": "attack,,photo_attack,",
    },
    "people": {"live/anna": "live,,,", "fake/bob": "attack,,,", "fake/carl": "attack,,,"},
    "people above a type": {
        "live/anna": "live,,,",
        "fake/anna/print": "attack,,print,",
        "fake/bob": "attack,,,",
    },
    "recordings": {"live": "live,,,", "fake/video1": "attack,,,", "fake/clip_2": "attack,,,"},
    "supports": {"real": "live,,,", "attack/fixed": "attack,,,", "attack/hand": "attack,,,"},
    "masked people": {"live/mask": "live,,,", "attack/mask": "attack,,,"},
    "usual names": {
        "train_set/0_real": "live,,,train",
        "TestSet/Fake Images": "attack,,,test",
        "val-data/BonaFide": "live,,,dev",
        "training_fake": "attack,,,train",
    },
    "a shared word": {"casia_train/live": "live,,,train", "casia_test/spoof": "attack,,,test"},
    "a lone word": {"live/Dev Patel": "live,,,", "fake/test1": "attack,,,"},
    "eval alone": {"train/live": "live,,,train", "eval/live": "live,,,test"},
    "eval and test": {"test/live": "live,,,test", "eval/live": "live,,,dev"},
    "wrappers": {
        "test/replay/train/real": "live,,,train",
        "test/replay/test/fake": "attack,,,test",
    },
    "set aside": {"train/live": "live,,,train", "train/val/live": "live,,,dev"},
}


@pytest.mark.parametrize("name", TREES)
def test_folder_names_give_labels_types_and_splits(tmp_path, name):
    expected = {f"{folder}/a.png": facts for folder, facts in TREES[name].items()}
    assert described(tree(tmp_path, expected)) == expected


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["real/replay", "attack"], "'real' says live and 'replay' says attack"),
        (["spoof/real", "spoof/print", "live"], "'spoof' says attack and 'real' says live"),
        (["test_set/live/train", "train/fake"], "'test_set' says test and 'train' says train"),
    ],
)
def test_folders_that_contradict_each_other_are_named(tmp_path, folders, message):
    with pytest.raises(InputError, match=message):
        records(tree(tmp_path, [f"{folder}/a.png" for folder in folders]))


def test_every_format_that_can_be_decoded_is_listed(tmp_path):
    files = sorted(f"live/a.{suffix}" for suffix in ("avif", "GIF", "flv", "mxf", "pgm", "ogv"))
    assert list(described(tree(tmp_path, files))) == files


@pytest.mark.parametrize("table", ["labels.csv", "Metadata.tsv", "manifest.csv.txt"])
def test_a_label_table_adds_to_the_tree_beside_it(cli, tmp_path, table):
    tree(tmp_path, ["train/live/a.png", "test/fake/mask/b.png", "README.txt"])
    rows = "train/live/a.png\tlive\tZoë\ntest/fake/mask/b.png\tattack\tAna\n"
    (tmp_path / table).write_text(f"filename\tlabel\tsubject\n{rows}", encoding="utf-16")
    assert list(described(tmp_path).values()) == ["attack,Ana,mask,test", "live,Zoë,,train"]
    assert "warning" not in cli("index", tmp_path).err


@pytest.mark.parametrize("label", ["live", "1"])
def test_a_table_that_adds_nothing_leaves_the_tree_as_it_is(cli, tmp_path, label):
    tree(tmp_path, ["live/a.png", "fake/b.png"])
    before = list(map(asdict, records(tmp_path)))
    (tmp_path / "labels.csv").write_text(f"path,label\nlive/a.png,{label}\n")
    assert list(map(asdict, records(tmp_path))) == before
    assert "labels.csv is not read" in cli("index", tmp_path).err


def test_what_a_tree_does_not_use_is_named(cli, tmp_path):
    tree(tmp_path, ["live/anna/a.png", "fake/bob/b.png", "not_live/c.png", "lists/test.txt"])
    (tmp_path / "people.xlsx").touch()
    said = cli("index", tmp_path).err
    assert "lists/test.txt is not read" in said and "people.xlsx is not read" in said
    assert "left out 1 files that are in no live or attack folder, such as not_live/c.png" in said
    assert "nothing is taken from 2 folder names, such as anna, bob" in said


def test_what_a_manifest_does_not_use_is_named(cli, tmp_path):
    tree(tmp_path, ["train/a.png", "test/mask/b.png", "test/c.png", "splits.json"])
    rows = "train/a.png,live,Ana\ntest/mask/b.png,fake,Ben\n"
    (tmp_path / "manifest.csv").write_text(f"path,label,subject\n{rows}")
    said = cli("index", tmp_path).err
    assert "splits.json is not read" in said
    assert "left out 1 files that are not in manifest.csv, such as test/c.png" in said
    assert "nothing is taken from 3 folder names, such as mask, test, train" in said
