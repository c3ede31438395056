import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from data_modules.catalog.records import Dataset, Record
from data_modules.catalog.splits import labels_of, make_folds, make_splits
from data_modules.errors import InputError

BOTH = {"live", "attack"}


def dataset(subjects, name="own", split=lambda _: "", suffix=".mp4", each=2, **options):
    records = [
        Record(name, Path(name), f"{label}/{s}_{n}{suffix}", label, str(s), split=split(s))
        for s in range(subjects)
        for label in sorted(BOTH)
        for n in range(each)
    ]
    return Dataset(name, Path(name), records, **options)


def subjects(records):
    return {record.subject for record in records}


def paths(records):
    return {record.path for record in records}


def three_ways(subject):
    return ("train", "dev", "test")[subject % 3]


def test_a_benchmark_gives_train_and_test_but_own_test_rows_need_asking():
    target = dataset(9, "target", three_ways)
    for benchmark, asked, trained in [(True, None, 24), (False, None, 12), (False, True, 24)]:
        source = dataset(9, split=three_ways, benchmark=benchmark)
        splits = make_splits([source], target, train_on_test=asked)
        assert (len(splits.train), len(splits.dev), len(splits.test)) == (trained, 12, 24)
    assert len(make_splits([source], target, target_split="test").test) == 12


def test_a_dataset_that_is_its_own_target_keeps_its_official_splits():
    source = dataset(9, split=three_ways, benchmark=True)
    for name, records in make_splits([source], source).by_name().items():
        assert {record.split for record in records} == {name}


@pytest.mark.parametrize("seed", range(30))
def test_dev_and_folds_never_share_a_subject_and_hold_both_classes(seed):
    chance = random.Random(seed)
    whole = dataset(chance.randint(14, 40), each=3)
    kinds = {
        s: chance.choice([BOTH, BOTH, {"live"}, {"attack"}])
        for s in sorted(subjects(whole.records))
    }
    kinds |= dict.fromkeys("0123456", BOTH)
    kept = [r for r in whole.records if r.label in kinds[r.subject]]
    splits = make_splits([replace(whole, records=kept)], None, seed=seed)
    assert subjects(splits.train).isdisjoint(subjects(splits.dev))
    assert paths(splits.train) | paths(splits.dev) == paths(kept)
    assert labels_of(splits.train) == labels_of(splits.dev) == BOTH
    assert len(subjects(splits.dev)) == pytest.approx(len(kinds) / 5, abs=1.5)
    folds = make_folds(splits.groups, 5, seed)
    assert set(Counter(s for fold in folds for s in subjects(fold)).values()) == {1}
    assert all(labels_of(fold) == BOTH for fold in folds)
    assert sum(map(len, folds)) == len(splits.train)
    assert max(map(len, folds)) - min(map(len, folds)) <= 9


def test_too_few_groups_for_the_folds_is_explained():
    splits = make_splits([dataset(6)], None)
    with pytest.raises(InputError, match=r"6 folds need .* --model.folds 5"):
        make_folds(splits.groups, 6)


def test_stills_without_subjects_are_held_out_in_blocks_and_say_so():
    records = [Record("own", Path(), f"{k}/{n}.png", k) for k in sorted(BOTH) for n in range(100)]
    splits = make_splits([Dataset("own", Path(), records)], None)
    blocks = Counter((r.label, int(Path(r.path).stem) // 10) for r in splits.dev)
    assert list(blocks.values()) == [10] * 4
    assert splits.rule["subject_disjoint"] is False


def test_a_three_way_cut_is_stable_as_data_grows_and_reads_no_test_label():
    small, large = dataset(30), dataset(60, each=3)
    before, after = (make_splits([d], d).by_name() for d in (small, large))
    for name in before:
        assert before[name] and subjects(before[name]) <= subjects(after[name])
    assert sum(len(subjects(records)) for records in after.values()) == 60
    tested = paths(before["test"])
    flipped = [replace(r, label="live") if r.path in tested else r for r in small.records]
    changed = replace(small, records=flipped)
    for name, records in make_splits([changed], changed).by_name().items():
        assert paths(records) == paths(before[name])


def test_no_test_set_is_cut_from_too_few_subjects():
    source = dataset(5)
    with pytest.raises(InputError, match="at least 6 subjects"):
        make_splits([source], source)
