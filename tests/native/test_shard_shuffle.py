"""The shard shuffle: a permutation, what it costs a reader of shards, and how it mixes them."""

import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.locality import distinct_shards, opens_per_shard, shards_of
from tensorgen import InvalidArgument, ShardShuffle, Unsupported
from tensorgen_server import LocalClient
from tensorgen_server.operations.randperm import plan as randperm_plan
from tensorgen_server.operations.randperm import reference, sources
from tensorgen_server.operations.shard_shuffle import plan
from tests.support import shuffle_statistics as statistics
from tests.support import specification
from tests.support.strategies import assert_same, seeds

TOP = 2**63 - 1
RNG = np.random.default_rng(0)
LAYOUTS = {
    "equal": np.full(1500, 200),
    "a multiple of the window": np.full(1536, 200),
    "uneven": RNG.integers(50, 400, 1500),
    "some empty": RNG.integers(50, 400, 1600) * (np.arange(1600) % 16 > 0),
}


def shard_order(client, sizes, window=48, **options):
    return shards_of(client.shard_shuffle(sizes, window, **{"seed": 1} | options), sizes)


@given(sizes=st.lists(st.integers(0, 60), min_size=1, max_size=40), window=st.integers(1, 80), seed=seeds)
def test_it_is_a_permutation_and_inverse_undoes_it(local, sizes, window, seed):
    order = local.shard_shuffle(sizes, window, seed=seed)
    assert sorted(order.tolist()) == list(range(sum(sizes)))
    assert_same(local.shard_shuffle(sizes, window, inverse=True, seed=seed), np.argsort(order))


@settings(max_examples=60)
@given(
    sizes=st.lists(st.integers(0, 9) | st.integers(0, TOP // 8), min_size=1, max_size=8).filter(any),
    window=st.integers(1, 200),
    inverse=st.booleans(),
    data=st.data(),
)
def test_any_slice_is_the_specifications(local, sizes, window, inverse, data):
    first = data.draw(st.integers(0, sum(sizes) - 1))
    arguments = {"sizes": sizes, "window": window, "inverse": inverse, "seed": 1, "dtype": "int64"}
    expected = specification.elements({"op": "shard_shuffle", **arguments, "select": [[first, first + 9, 1]]})
    assert_same(local.shard_shuffle(**arguments, select=np.s_[first : first + 9]), expected)


@pytest.mark.parametrize("sizes", [[TOP], np.full(10**6, TOP // 10**6)], ids=["one", "a million"])
def test_the_greatest_shuffles_have_an_inverse(either, sizes):
    total = sum(map(int, sizes))
    positions = [0, 1, total // 2, total - 2, total - 1]
    samples = either.shard_shuffle(sizes, seed=1, select=positions)
    assert either.shard_shuffle(sizes, inverse=True, seed=1, select=samples).tolist() == positions


def test_the_grids_of_many_sources_are_randperms():
    roots = [1, 2, 3, 64, 2**26, 94906267, 2**31, 3037000499, *RNG.integers(2**26, 3037000499, 3000).tolist()]
    sizes = np.array([0, TOP, *(root * root + step for root in roots for step in (-1, 0, 1, 2))])
    table = np.empty((sizes.size, sources.FIELDS), np.int64)
    sources.describe(sizes, sizes, sizes, table)
    assert table[:, sources.ROWS :].tolist() == [list(randperm_plan.sides_of(size)) for size in sizes.tolist()]


def test_a_long_one_streams_and_batches_the_same(client, local):
    recipes = [ShardShuffle(LAYOUTS["uneven"] * 3, 48, seed=seed) for seed in range(3)]
    expected = [local.fetch(recipe) for recipe in recipes]
    assert len({each.tobytes() for each in expected}) == 3
    with client.stream(recipes[0]) as chunks:
        assert_same(np.concatenate(list(chunks)), expected[0])
    for got, due in zip(client.batch(recipes), expected, strict=True):
        assert_same(got, due)


def test_each_call_of_a_generator_is_the_specifications(either):
    generator = either.generator(5)
    for call in range(3):
        vector = {"op": "shard_shuffle", "dtype": "int64", "sizes": [9, 20, 4], "window": 2, "seed": 5}
        assert_same(generator.shard_shuffle([9, 20, 4], 2), specification.elements(vector, call))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", LAYOUTS)
def test_an_epoch_opens_each_shard_about_once_and_mixes_a_window_of_them(local, name, seed):
    shards = shard_order(local, LAYOUTS[name], seed=seed)
    assert opens_per_shard(shards, cache=52) <= 1.1
    assert min(distinct_shards(shards[offset:], 48).min() for offset in (0, 17)) >= 45


def test_a_plain_shuffle_and_a_shuffle_of_whole_shards_each_fail_one_of_those(local):
    sizes = LAYOUTS["equal"]
    assert opens_per_shard(shards_of(local.randperm(sizes.sum(), seed=1), sizes), cache=52) > 100
    assert distinct_shards(shard_order(local, sizes, window=1), 48).max() == 2


def worst_burst(shards, window):
    """The most shards that are first needed in one turn of all lanes, after the first turn."""
    firsts = np.unique(shards, return_index=True)[1]
    return np.bincount(firsts // window)[1:].max()


@pytest.mark.parametrize("name", LAYOUTS)
def test_new_shards_are_needed_evenly(local, name):
    assert worst_burst(shard_order(local, LAYOUTS[name]), 48) <= 6  # of 0.24 on average


def test_without_the_rotation_they_would_come_in_bursts(monkeypatch):
    monkeypatch.setattr(plan, "draw", lambda key, first, count: np.zeros(count, np.uint64))
    shards = shard_order(LocalClient(), LAYOUTS["a multiple of the window"], seed=0xB0057)
    assert worst_burst(shards, 48) == 48


@pytest.mark.parametrize(("ranks", "shared"), [(2, 1), (8, 7), (16, 15), (3, 47), (48, 47)])
def test_ranks_that_divide_the_window_share_only_the_shards_between_their_lanes(local, ranks, shared):
    shards = shard_order(local, LAYOUTS["uneven"])
    assert sum(np.unique(shards[rank::ranks]).size for rank in range(ranks)) <= 1500 + shared


def when_a_sample_comes(client, **options):
    """Over many seeds, a sample takes every position equally often, and its neighbour comes before it half the time."""
    recipes = [ShardShuffle([6, 6, 6, 6, 6, 6, 6, 6], 3, inverse=True, seed=seed) for seed in range(4000)]
    positions = np.stack(client.batch(recipes, **options))
    evenness = [stats.chisquare(np.bincount(positions[:, sample], minlength=48)).pvalue for sample in (0, 20, 47)]
    order = [stats.binomtest(int((positions[:, 0] < positions[:, other]).sum()), 4000).pvalue for other in (1, 6)]
    return min(*evenness, *order)


def test_no_sample_has_a_favoured_position(local):
    assert when_a_sample_comes(local) > 1e-4


def test_that_statistic_rejects_shards_that_are_read_in_order(local, monkeypatch):
    local.devices()  # so that the reference has passed its self-test before it is broken
    monkeypatch.setattr(reference, "ROUNDS", 0)
    assert when_a_sample_comes(local, device="numpy") < 1e-8


@pytest.mark.parametrize("size", [1000, 2**16 + 1, 10**12])
def test_the_order_within_a_shard_looks_fair(local, size):
    def shuffle(n, seed, stream, select):
        return local.shard_shuffle([n], 4, seed=seed, stream=stream, select=select)

    for statistic in statistics.ON_PARTS:
        assert statistic(shuffle, size) > 1e-4, statistic


def test_two_shards_of_one_size_have_unrelated_orders(local):
    order = local.shard_shuffle([5000, 5000], 1, seed=1)
    first, second = order[order < 5000], order[order >= 5000] - 5000
    successors = [dict(zip(each[:-1].tolist(), each[1:].tolist(), strict=True)) for each in (first, second)]
    assert len(successors[0].items() & successors[1].items()) < 10


def test_an_index_among_200_000_shards_takes_under_50_mb():
    client, sizes = LocalClient(), RNG.integers(0, 10**7, 200_000).tolist()
    client.shard_shuffle([1], seed=1)
    tracemalloc.start()
    try:
        client.shard_shuffle(sizes, seed=1, select=9 * 10**11)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"sizes": [5, -5]}, "sizes[1]=-5"),
        ({"sizes": [5, 2.5]}, "sizes[1]=2.5"),
        ({"sizes": 5}, "sizes=5: expected a flat list"),
        ({"sizes": []}, "sizes='0 numbers'"),
        ({"sizes": np.ones(10**6 + 1, int)}, "sizes='1,000,001 numbers': expected 1 to 1,000,000"),
        ({"sizes": [2**62, 2**62]}, f"sizes='{2**63} in all'"),
        ({"sizes": [5], "window": 0}, "window=0"),
        ({"sizes": [100, 100], "dtype": "int8"}, "dtype='int8'"),
    ],
)
def test_a_mistake_is_named_with_its_position(arguments, problem):
    with pytest.raises(InvalidArgument, match=f"^{re.escape(problem)}"):
        ShardShuffle(**arguments)


@pytest.mark.parametrize("option", [{"profile": "numpy"}, {"dtype": "float64"}])
def test_it_is_native_and_of_integers(either, option):
    with pytest.raises(Unsupported, match=next(iter(option))):
        either.shard_shuffle([3], seed=1, **option)
