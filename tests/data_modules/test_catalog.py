"""From names and paths to datasets."""

import shutil
import subprocess
import sys

import pytest

from data_modules.catalog import Catalog
from data_modules.catalog import lookup as survey
from data_modules.errors import InputError

OULU = ["Train_files/1_1_01_1.avi", "Test_files/1_3_36_2.avi", "Test_files/1_1_36_1.avi"]
CASIA = ["train_release/1/1.avi", "test_release/1/3.avi"]
FILES = [
    *(f"deep/one/{path}" for path in OULU),
    *(f"deep/one two/{path}" for path in CASIA),
    *("a/mine/live/1.jpg", "a/mine/attack/2.jpg", "b/mine/live/1.jpg", "me@home/live/1.jpg"),
]


@pytest.fixture
def root(tmp_path):
    for file in map(tmp_path.joinpath, FILES):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    return tmp_path


def test_every_name_of_a_benchmark_gives_one_dataset(root):
    catalog = Catalog(root)
    dataset = catalog.open("O")
    assert (dataset.name, dataset.root) == ("oulu_npu", root / "deep/one")
    assert [record.path for record in dataset.records] == sorted(OULU)
    for name in ("o", "oulu_npu", "OULU-NPU", "deep/one", str(root / "deep/one")):
        assert catalog.open(name) is dataset


def test_the_root_may_be_the_dataset(root):
    assert [r.path for r in Catalog(root / "deep/one two").open("C").records] == sorted(CASIA)


def test_the_root_is_listed_once(root, monkeypatch):
    listed, list_files = [], survey.list_files
    monkeypatch.setattr(survey, "list_files", lambda f: listed.append(f) or list_files(f))
    catalog = Catalog(root)
    for name in ("O", "C", "O@1", "deep/one"):
        catalog.open(catalog.absolute(name))
    assert listed == [root]


def test_two_copies_are_refused_and_spoil_no_other_dataset(root):
    shutil.copytree(root / "deep/one", root / "backup")
    catalog = Catalog(root)
    with pytest.raises(InputError, match=r"two copies of OULU-NPU: backup/.* and deep/one/"):
        catalog.open("O")
    assert len(catalog.open("C").records) == 2
    assert [catalog.open(name).name for name in ("deep/one", "backup")] == [
        "oulu_npu",
        "oulu_npu-2",
    ]


def test_half_a_dataset_is_counted_against_the_published_one(cli, root):
    shutil.rmtree(root / "deep/one two/test_release")
    done = cli("index", "C", "--data.root", root)
    assert "casia_fasd: 600 videos were published; this copy gives 1 train." in done.err
    assert not Catalog(root).open("C").complete


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("I", ["Replay-Attack was not found under", "client001", "https://", "--data.root"]),
        ("oulo", ["There is no dataset 'oulo'", "oulu_npu"]),
        ("deep", ["holds OULU-NPU and other datasets"]),
        ("a/mine/live", ["is not a dataset", "manifest.csv"]),
        ("O@5", ["no protocol '5'", "1, 2, 3_1"]),
        ("a/mine@1", ["no protocol '1'; it has unseen_TYPE"]),
    ],
)
def test_a_mistake_gets_its_remedy(cli, root, name, words):
    message = cli("index", name, "--data.root", root, fails=True).err
    assert [word for word in words if word not in message] == []


def test_a_name_needs_a_root(cli):
    assert "MSU-MFSD is named, but --data.root is not set" in cli("index", "M", fails=True).err


def test_folders_of_one_name_get_names_of_their_own(root):
    catalog = Catalog(root)
    names = [catalog.open(spec).name for spec in ("a/mine", "b/mine", "me@home")]
    assert names == ["mine", "mine-2", "me@home"]


def test_a_manifest_and_its_folder_are_one_dataset(root):
    (root / "a/mine/manifest.csv").write_text("path,label\nlive/1.jpg,attack\n")
    (root / "a/Thumbs.db").touch()
    catalog = Catalog(root)
    assert catalog.open("a") is catalog.open("a/mine") is catalog.open("a/mine/manifest.csv")
    assert [record.label for record in catalog.open("a").records] == ["attack"]


def test_absolute_names_hold_in_any_folder(root, monkeypatch):
    monkeypatch.chdir(root)
    assert Catalog().absolute("deep/one@1") == f"{root}/deep/one@1"
    assert Catalog(".").absolute("O@1") == "O@1"


def test_simulated_data_is_labelled(cli, root):
    (root / "deep/one/SIMULATED.txt").touch()
    assert cli("index", "O", "--data.root", root).err == "oulu_npu (simulated): 2 live, 1 attack.\n"
    assert not Catalog(root).open("C").simulated


def test_index_loads_no_heavy_library(root):
    script = (
        "import sys; from lightning_fas.cli import main; "
        "sys.exit(main(sys.argv[1:]) or len({'torch', 'cv2'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script, "index", "O", "--data.root", root], check=True)
