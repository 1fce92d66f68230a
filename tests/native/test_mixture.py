"""Mixtures: the shares in every prefix, each source's shuffles, and that the blend has no period."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tensorgen import InvalidArgument, Mixture
from tensorgen_server.operations.mixture import tree
from tensorgen_server.operations.randperm import reference
from tests.support import shuffle_statistics as statistics
from tests.support import specification
from tests.support.strategies import assert_same, seeds, weight_lists

TOP = 2**63 - 1


def sources_of(client, num, weights, **options):
    """With one item in each source, an element is its source's number."""
    return client.mixture(num, [1] * len(weights), weights, **{"seed": 1} | options)


def worst_gap(sources, weights):
    """The furthest that a source's count is from its share, in any prefix: just before or just after it comes."""
    shares = np.asarray(weights) / max(weights)
    shares /= shares.sum()
    order = np.argsort(sources, kind="stable")
    counts = np.bincount(sources, minlength=len(weights))
    before = np.arange(sources.size) - np.repeat(np.cumsum(counts) - counts, counts)
    share = shares[sources[order]]
    gaps = before - order * share, before + 1 - (order + 1) * share, counts - sources.size * shares
    return max(np.abs(gap).max() for gap in gaps)


def bound(weights):
    return math.ceil(math.log2(len(weights))) + 1


@given(weights=weight_lists, seed=seeds)
def test_every_prefix_keeps_to_the_shares(local, weights, seed):
    sources = sources_of(local, 3000, weights, seed=seed)
    assert worst_gap(sources, weights) <= bound(weights)
    assert (np.asarray(weights)[sources] > 0).all()


@pytest.mark.parametrize("count", [2000, 100_000])
def test_so_it_does_with_many_sources(client, count):
    for weights in (np.ones(count), np.random.default_rng(0).lognormal(0, 3, count)):
        assert worst_gap(sources_of(client, 10**6, weights), weights) <= bound(weights)


def test_drawing_the_sources_independently_would_not(local):
    assert worst_gap(local.choice(3000, [1, 2, 3], seed=1), [1, 2, 3]) > bound([1, 2, 3])


@settings(max_examples=40)
@given(weights=weight_lists, position=st.integers(0, 2**59))
def test_far_positions_are_the_specifications_and_keep_to_the_shares(local, weights, position):
    sizes = [5**k for k in range(len(weights))]
    vector = {"op": "mixture", "dtype": "int64", "num": TOP, "sizes": sizes, "weights": weights, "seed": 1}
    got = local.mixture(TOP, sizes, weights, seed=1, select=np.s_[position : position + 5])
    assert_same(got, specification.elements(vector | {"select": [[position, position + 5, 1]]}))
    source, before = specification.blend(specification.bit_source("mixture", 1), weights)(position)
    share = Fraction(weights[source]) / sum(map(Fraction, weights))
    assert abs(before - position * share) <= bound(weights)


def test_no_element_depends_on_num(either):
    sizes, weights = [10, 1000, 10**12], [1, 2, 3]
    whole = either.mixture(5000, sizes, weights, seed=1)
    assert_same(either.mixture(TOP, sizes, weights, seed=1, select=np.s_[:5000]), whole)
    assert_same(either.mixture(7, sizes, weights, seed=1), whole[:7])


def test_a_source_is_used_up_before_it_repeats_and_is_then_shuffled_anew(client):
    sizes, weights = [1, 3, 0, 50, 9, 4097, 30_000], [1, 1, 0, 1, 0, 5, 20]
    items, start = client.mixture(200_000, sizes, weights, seed=1), 0
    for size, weight in zip(sizes, weights, strict=True):
        own, start = items[(start <= items) & (items < start + size)] - start, start + size
        assert (own.size >= 4 * size > 0) if weight else not own.size
        passes = [own[at : at + size].tolist() for at in range(0, own.size, size or 1)]
        assert all(len(set(each)) == len(each) for each in passes)
        assert size < 50 or len(set(map(tuple, passes))) == len(passes)


def test_a_sources_order_does_not_depend_on_the_weights(local):
    first, second = (local.mixture(900, [5, 70, 70], weights, seed=1) for weights in ([1, 1, 1], [0, 1, 2]))
    assert first[first >= 75][:200].tolist() == second[second >= 75][:200].tolist()
    assert (first[first >= 75][:70] - 75).tolist() != (first[(first >= 5) & (first < 75)][:70] - 5).tolist()


def orders_of_passes(client, size, passes, **options):
    """Every order is as likely, and is independent of the one before."""
    rows = client.mixture(size * passes, [size], [1], seed=1, **options).reshape(passes, size)
    orders, labels = np.unique(rows @ size ** np.arange(size), return_inverse=True)
    if orders.size < math.factorial(size):
        return 0
    pairs = np.bincount(rows[:-1:2, 0] * size + rows[1::2, 0]).reshape(size, size)
    return min(stats.chisquare(np.bincount(labels)).pvalue, stats.chi2_contingency(pairs).pvalue)


@pytest.mark.parametrize("size", range(2, 9))
def test_every_order_of_a_tiny_source_is_as_likely(local, size):
    assert orders_of_passes(local, size, 10**6) > 1e-4


@pytest.mark.parametrize("size", [1000, 66 * 66, 2**16 + 1, 10**12, TOP])
def test_a_sources_shuffle_looks_fair(local, size):
    def shuffle(n, seed, stream, select):
        return local.mixture(n, [n], [1], seed=seed, stream=stream, select=select)

    on_wholes = [statistics.parity, statistics.fixed_points] * (size < 10**4)
    for statistic in (*statistics.ON_PARTS, *on_wholes):
        assert statistic(shuffle, size) > 1e-4, statistic


def least_share_of_a_stride(sources, weights, stride):
    """The least that a source has among every so many positions, as a part of its share."""
    rows = sources[: sources.size // stride * stride].reshape(-1, stride)
    counts = np.stack([np.bincount(column, minlength=len(weights)) for column in rows.T])
    return (counts / len(rows) / (np.array(weights) / sum(weights))).min()


@pytest.mark.parametrize("weights", [[1, 1], [1] * 4, [1] * 8, [3, 1], [2, 1], [0.7, 0.3], [0.6, 0.4], [5, 3, 1, 1]])
def test_no_stride_is_left_without_a_source(local, weights):
    sources = sources_of(local, 10**6, weights)
    assert min(least_share_of_a_stride(sources, weights, stride) for stride in range(2, 65)) > 0.4
    if len(set(weights)) == 1:
        assert min(least_share_of_a_stride(sources, weights, stride) for stride in (2, 4, 8, 32)) > 0.9


def test_the_statistics_reject_broken_versions(local, monkeypatch):
    local.devices()  # so that the reference has passed its self-test before it is broken
    monkeypatch.setattr(reference, "ROUNDS", 6)
    assert orders_of_passes(local, 4, 50_000, device="numpy") < 1e-8
    monkeypatch.setattr(tree, "STRETCH_MULTIPLIER", 0)  # so that the blend has a period
    assert least_share_of_a_stride(sources_of(local, 1000, [1, 1], device="numpy"), [1, 1], 2) == 0


@pytest.mark.parametrize(
    ("sizes", "weights", "problem"),
    [
        ([5, 5], [1, -1], "weights[1]=-1.0"),
        ([5, 5], [math.nan, 1], "weights[0]=nan"),
        ([5, 5], [0, 0], "weights='all 0'"),
        ([5, 5], [1, 1, 1], "weights='3 numbers': expected 2, as in sizes"),
        ([5, 0, 5], [1, 0.5, 1], "sizes[1]=0: expected 1 or more, since weights[1] is 0.5"),
        ([5, -5], [1, 0], "sizes[1]=-5"),
        ([5, 2.5], [1, 1], "sizes[1]=2.5"),
        ([5, 2**63], [1, 1], f"sizes[1]={2**63}"),
        ([2**62] * 5, [1] * 5, f"sizes='{5 * 2**62} in all'"),
        ([], [], "sizes='0 numbers'"),
        ([1] * 100_001, [1] * 100_001, "sizes='100,001 numbers': expected 1 to 100,000"),
    ],
)
def test_a_mistake_is_named_with_its_position(sizes, weights, problem):
    with pytest.raises(InvalidArgument, match=f"^{re.escape(problem)}"):
        Mixture(9, sizes, weights)


def test_sizes_may_be_written_as_floats_and_stay_exact():
    assert np.asarray(Mixture(9, [1e12, 2**60 + 1], [1, 1]).sizes).tolist() == [10**12, 2**60 + 1]
