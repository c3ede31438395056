"""Leaving an attack type out, and SiW-Mv2, whose protocol II does so. The files are empty."""

from dataclasses import replace

import pytest

from data_modules.catalog import Catalog
from data_modules.catalog.records import Dataset, Record
from data_modules.catalog.splits import make_splits
from data_modules.errors import InputError
from tests.data_modules.test_layouts import touch

TYPES = ("print", "replay", "3D mask @ home")
LISTS = {
    "trainlist_live.txt": [f"Live_{n}" for n in range(1, 7)],
    "trainlist_all.txt": ["Paper_1", "Paper_1", "Mask_Paper_1", "Mask_Paper_2", "Makeup_Co_1"],
    "testlist_live.txt": ["Live_7", "Live_8"],
    "testlist_all.txt": ["Paper_2", "Mask_Paper_3"],
}


def manifest(folder, rows):
    """`rows` hold subject, attack type (None for live) and split."""
    lines = [
        f"{n}.mp4,{'live' if kind is None else 'attack'},{subject},{kind or ''},{split}"
        for n, (subject, kind, split) in enumerate(rows)
    ]
    touch(folder, [f"{n}.mp4" for n in range(len(lines))])
    (folder / "manifest.csv").write_text(
        "\n".join(["path,label,subject,attack_type,split", *lines])
    )
    return folder


def people(count=20, types=TYPES):
    return [(f"p{n}", kind, "") for n in range(count) for kind in (None, *types)]


def own_splits(spec, root=None):
    dataset = Catalog(root).open(spec)
    return make_splits([dataset], dataset)


def values(records, column):
    return {getattr(record, column) for record in records}


@pytest.mark.parametrize("held_out", TYPES)
def test_neither_the_type_nor_the_test_people_are_seen(tmp_path, held_out):
    splits = own_splits(f"{manifest(tmp_path, people())}@unseen_{held_out.upper()}")
    for side in (splits.train, splits.dev):
        assert values(side, "attack_type") == {"", *TYPES} - {held_out}
        assert values(side, "subject").isdisjoint(values(splits.test, "subject"))
    assert values(splits.test, "attack_type") == {"", held_out}
    usual = own_splits(str(tmp_path)).test
    assert values(splits.test, "subject") == values(usual, "subject")


def test_an_attack_without_a_type_may_be_the_unseen_one(tmp_path, caplog):
    splits = own_splits(f"{manifest(tmp_path, people(types=[*TYPES, '']))}@unseen_print")
    used = [record for side in splits.by_name().values() for record in side]
    assert all(record.is_live or record.attack_type for record in used)
    assert "left out 20 attacks that have no type" in caplog.text


def test_attacks_that_show_no_one_seen_are_tested_whatever_their_split(tmp_path):
    rows = [*people(), *((f"dummy{n}", "mannequin", "") for n in range(9))]
    test = own_splits(f"{manifest(tmp_path, rows)}@unseen_mannequin").test
    assert sum(not record.is_live for record in test) == 9


def test_a_type_can_be_held_out_across_datasets(tmp_path):
    catalog = Catalog(tmp_path)
    a, b = (catalog.open(f"{manifest(tmp_path / n, people())}@unseen_print") for n in "ab")
    splits = make_splits([a], b)
    assert "print" not in values([*splits.train, *splits.dev], "attack_type")
    assert sorted(record.attack_type for record in splits.test) == [""] * 20 + ["print"] * 20
    assert splits.rule["protocols"] == {"a": "unseen_print", "b": "unseen_print"}


@pytest.mark.parametrize(
    ("rows", "held_out", "message"),
    [
        (people(), "paper", "no attack type 'paper'; it has 3D mask @ home, print, replay"),
        (people(types=["print"]), "print", "has only print"),
        ([("", kind, "") for _, kind, _ in people()], "print", "people that it trains on"),
        ([*people(), ("x", None, "test"), ("x", "replay", "test")], "print", "no print attack"),
    ],
)
def test_a_fold_that_cannot_be_made_is_explained(tmp_path, rows, held_out, message):
    with pytest.raises(InputError, match=message):
        own_splits(f"{manifest(tmp_path, rows)}@unseen_{held_out}")


def test_only_a_huge_benchmark_gives_less_than_a_fifth_for_dev(tmp_path):
    labels = ("live", "attack")
    records = [
        Record("x", tmp_path, f"{n}.jpg", labels[n % 2], str(n // 20)) for n in range(40_000)
    ]
    own = Dataset("x", tmp_path, records)
    fifth, capped = (make_splits([d], None).dev for d in (own, replace(own, benchmark=True)))
    assert (len(fifth), len(capped)) == (8000, 2000) and set(capped) < set(fifth)


@pytest.fixture
def siw(tmp_path):
    stems = {"Paper_3", *(stem for stems in LISTS.values() for stem in stems)}
    touch(tmp_path, [f"{'Live' if 'Live' in s else 'Spoof/any'}/{s}.mov" for s in stems])
    (tmp_path / "lists").mkdir()
    for name, stems in LISTS.items():
        (tmp_path / "lists" / name).write_text("\n".join(stems))
    return tmp_path


def stems_of(records):
    return sorted(record.files[0].stem for record in records)


def test_protocol_two_tests_every_video_of_the_type_and_the_listed_live_ones(siw):
    splits = own_splits("siw_mv2@unseen_print", siw)
    assert stems_of(splits.test) == ["Live_7", "Live_8", "Paper_1", "Paper_2", "Paper_3"]
    attacks = ["Makeup_Co_1", "Mask_Paper_1", "Mask_Paper_2"]
    assert stems_of([*splits.train, *splits.dev]) == [*LISTS["trainlist_live.txt"], *attacks]


def test_protocol_one_keeps_to_the_lists(siw):
    test = own_splits("siw_mv2@1", siw).test
    assert stems_of(test) == ["Live_7", "Live_8", "Mask_Paper_3", "Paper_2"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_reads_alike_however_it_was_saved(siw, encoding):
    before = stems_of(own_splits("siw_mv2@1", siw).train)
    text = "".join(f" {stem.lower()}.MOV\t\r\n\r\n" for stem in LISTS["trainlist_live.txt"])
    (siw / "lists/trainlist_live.txt").write_bytes(text.encode(encoding))
    assert stems_of(own_splits("siw_mv2@1", siw).train) == before


@pytest.mark.parametrize(
    ("text", "message"),
    [("Live_7\n<html>", "line 2: '<html>'"), ("Live_1", "live_1, which a list of the other split")],
)
def test_a_damaged_list_is_refused(siw, text, message):
    (siw / "lists/testlist_live.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        Catalog(siw).open("siw_mv2")


def test_no_split_is_made_up_without_the_lists(siw, caplog):
    Catalog(siw).open("siw_mv2")
    assert "testlist_live.txt names 2 videos, and the official list 265" in caplog.text
    (siw / "lists/testlist_all.txt").unlink()
    with pytest.raises(InputError, match="lacks SiW-Mv2's testlist_all"):
        Catalog(siw).open("siw_mv2")
    for file in siw.glob("lists/*"):
        file.unlink()
    with pytest.raises(InputError, match="no test split"):
        own_splits("siw_mv2@unseen_print", siw)
    assert "pro_3_text" in caplog.text
