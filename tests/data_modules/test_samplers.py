from collections import Counter

from data_modules.catalog.records import Record
from data_modules.loading.samplers import BalancedSampler, draw_numbers, every_item, training_draws

QUEUES = ["a"] * 2 + ["b"] * 10 + ["c"] * 30
RECORDS = [Record(name, None, "", "live") for name in QUEUES]
POSITIONS = [range(3)] * len(QUEUES)


def draws(step=0, size=45, seed=0, rank=0, world_size=1, **options):
    numbers = draw_numbers(range(step, step + 1), size, rank, world_size)
    return list(training_draws(BalancedSampler(**options), RECORDS, POSITIONS, numbers, seed))


def test_pooled_videos_each_come_once_a_lap():
    assert sorted(draw.video for draw in draws(size=42, by=[])) == list(range(42))


def test_queues_take_turns_and_each_is_exhausted_before_it_repeats():
    stream = draws(0) + draws(1)
    assert [QUEUES[draw.video] for draw in stream] == list("abc") * 30
    assert sorted(Counter(draw.video for draw in stream).values()) == [1] * 30 + [3] * 10 + [15] * 2
    assert {draw.position for draw in stream} == {0, 1, 2}
    assert stream == draws(size=90) != draws(size=90, seed=1)


def test_ranks_split_the_same_stream_and_each_sees_every_queue():
    shares = [draws(2, 6, rank=rank, world_size=3) for rank in range(3)]
    assert [draw for share in shares for draw in share] == draws(2, 18)
    assert all(sorted(QUEUES[draw.video] for draw in share) == list("aabbcc") for share in shares)


def test_scoring_gives_every_item_and_every_rank_a_like_share():
    shares = [every_item([range(2), range(0, 7, 3)], rank, 4) for rank in range(4)]
    assert set(map(len, shares)) == {2}
    assert {d[:2] for share in shares for d in share} == {(0, 0), (0, 1), (1, 0), (1, 3), (1, 6)}
