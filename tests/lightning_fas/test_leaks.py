"""No command scores a model on files or people that it has seen."""

import json
import shutil

import pytest

from data_modules.catalog import Catalog
from tests.lightning_fas.test_fit import result


@pytest.fixture
def dataset(corpus, tmp_path):
    """Writes a benchmark's files as a dataset whose subject and split follow from their number."""

    def write(name, benchmark, row, numbers=range(44), manifest="manifest.csv"):
        records = sorted(Catalog(corpus).open(benchmark).records, key=lambda r: (r.subject, r.path))
        (folder := tmp_path / name).mkdir(exist_ok=True, parents=True)
        lines = ["path,label,subject,split"]
        for k in numbers:
            shutil.copy(records[k].files[0], folder / f"{k}.avi")
            lines.append(f"{k}.avi,{records[k].label},{row(k)}")
        (folder / manifest).write_text("\n".join(lines))
        return folder / manifest

    return write


@pytest.fixture
def fit(cli, fit_args, tmp_path):
    def run(source, target, *more, **options):
        sets = ("--data.sources", json.dumps([str(source)]), "--data.target", target)
        return cli(*fit_args("recommended", tmp_path / "run", *sets, *more), **options)

    return run


def same_people(k):
    return f"s{k % 7},{'test' if k < 8 else 'dev' if k >= 36 else 'train'}"


def test_test_subjects_who_were_trained_on_are_refused_by_name(cli, fit, dataset, tmp_path):
    own = dataset("own", "C", same_people)
    assert "7 test subjects of own" in fit(own, own, fails=True).err
    assert not (tmp_path / "run/result.json").exists()
    fit(own, "M")
    model, moved = ("--ckpt_path", tmp_path / "run/model.ckpt"), tmp_path / "moved"
    shutil.copytree(own.parent, moved)
    for place in (own, moved):
        data = ("--data.target", place, "--data.target_split", "test")
        assert "s0, s1, s2" in cli("test", *model, *data, fails=True).err
        calibrate = ("calibrate", *model, *data, "--bpcer", 0.5, "--out", tmp_path / "new.ckpt")
        assert "7 calibration subjects" in cli(*calibrate, fails=True).err


@pytest.mark.parametrize(
    ("source", "target", "refused"),
    [
        ("a/data/manifest.csv", "b/data/manifest.csv", False),
        ("all/office.csv", "all/lobby.csv", False),
        ("all/train.csv", "all/test.csv", True),
        ("all/train/manifest.csv", "all/test/manifest.csv", True),
    ],
)
def test_a_subject_is_a_name_within_one_dataset(fit, dataset, source, target, refused):
    def write(place, numbers):
        folder, _, name = place.rpartition("/")
        return dataset(folder, "C", lambda k: f"s{k % 7},", numbers, name)

    done = fit(write(source, range(32)), write(target, range(32, 44)), fails=refused)
    assert ("7 test subjects" in done.err) == refused


def test_a_test_folder_that_copies_the_training_one_is_refused(cli, fit, corpus, tmp_path):
    for record in Catalog(corpus).open("C").records:
        for split in ("train", "test"):
            (folder := tmp_path / "own" / split / record.label).mkdir(parents=True, exist_ok=True)
            shutil.copy(record.files[0], folder / record.path.replace("/", "-"))
    own = tmp_path / "own"
    assert "44 test videos are also training" in fit(own, own, fails=True).err
    fit(own, "M")
    tested = cli(
        "test", "--ckpt_path", tmp_path / "run/model.ckpt", "--data.target", own, fails=True
    )
    assert "88 test videos are also training" in tested.err


def test_a_benchmarks_own_copy_stays_on_the_record(cli, fit, corpus, tmp_path):
    casia = shutil.copytree(corpus / "casia_fasd", tmp_path / "casia")
    trained = min(casia.glob("train_release/*/*.avi"))
    shutil.copy(trained, min(casia.glob("test_release/*/*.avi")))
    fit(casia, casia)
    assert result(tmp_path / "run")["test_copies_of_training"] == 1
    (tmp_path / "mine/live").mkdir(parents=True)
    shutil.copy(trained, tmp_path / "mine/live")
    model = ("--ckpt_path", tmp_path / "run/model.ckpt")
    assert (
        "1 test videos" in cli("test", *model, "--data.target", tmp_path / "mine", fails=True).err
    )
