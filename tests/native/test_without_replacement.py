"""Weighted draws without replacement."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from tensorgen import Choice, InvalidArgument, Unsupported
from tensorgen_server import LocalClient
from tensorgen_server.operations.choice import race
from tests.support import specification
from tests.support.strategies import assert_same, seeds, weight_lists

RNG = np.random.default_rng(0)


def fits_successive_draws(orders, weights):
    """Each order's probability is the product of each class's share of the weight that is left."""
    weights = np.array(weights) / max(weights)
    outcomes = list(itertools.permutations(np.flatnonzero(weights).tolist(), len(orders[0])))
    chances = [
        math.prod(weights[each] / (weights.sum() - weights[list(order[:at])].sum()) for at, each in enumerate(order))
        for order in outcomes
    ]
    seen = np.bincount([outcomes.index(tuple(order.tolist())) for order in orders], minlength=len(outcomes))
    return stats.chisquare(seen, np.array(chances) * len(orders)).pvalue


@pytest.mark.parametrize("scale", [1, 5e-324, 2.0**-1023, 3e307])
def test_orders_come_as_successive_weighted_draws_do(local, scale):
    weights = [scale * each for each in (5, 0, 1, 2, 3)]
    orders = local.batch([Choice(3, weights, replace=False, seed=seed) for seed in range(6000)])
    assert fits_successive_draws(orders, weights) > 1e-4


def test_the_statistic_rejects_a_race_of_uniform_times():
    weights = np.array([5, 1, 2, 3])
    assert fits_successive_draws(np.argsort(RNG.random((6000, 4)) / weights)[:, :3], weights) < 1e-8


def test_among_many_classes_each_is_included_as_often_as_numpy_includes_it(local):
    weights = 1.0 + np.arange(200_000) % 10
    ours = local.choice(100_000, weights, replace=False, seed=1)
    theirs = RNG.choice(weights.size, 100_000, replace=False, p=weights / weights.sum())
    assert stats.chi2_contingency([np.bincount(each % 10) for each in (ours, theirs)]).pvalue > 1e-4
    assert stats.binomtest(int((np.diff(ours[:-1])[::2] > 0).sum()), 49_999).pvalue > 1e-4


@given(weights=weight_lists, seed=seeds)
def test_any_weights_give_what_the_specification_does(local, weights, seed):
    arguments = {"shape": [np.count_nonzero(weights)], "weights": weights, "replace": False, "seed": seed}
    assert_same(local.choice(**arguments), specification.elements({"op": "choice", "dtype": "int64", **arguments}))


def test_so_do_more_than_one_sort_takes(local):
    arguments = {"shape": [9000], "weights": RNG.lognormal(0, 2, 9000).tolist(), "replace": False, "seed": 1}
    assert_same(local.choice(**arguments), specification.elements({"op": "choice", "dtype": "int64", **arguments}))


def test_equal_times_come_in_the_order_of_their_classes(local, monkeypatch):
    monkeypatch.setattr(race, "draw", lambda key, first, count: np.full(count, 2**63, np.uint64))
    drawn = local.choice(9000, np.arange(9000) % 2 + 1, replace=False, seed=0xB0057)
    assert drawn.tolist() == [*range(1, 9000, 2), *range(0, 9000, 2)]


@pytest.mark.parametrize("spread", [0, 3, 100])
def test_a_shorter_draw_is_a_prefix_and_a_full_one_has_every_positive_weight_once(either, spread):
    weights = RNG.lognormal(0, spread, 300_000) * (RNG.random(300_000) < 0.9)
    whole = either.choice(np.count_nonzero(weights), weights, replace=False, seed=1)
    assert_same(np.sort(whole), np.flatnonzero(weights))
    for count in (0, 1, 4097, 100_000):
        assert_same(either.choice(count, weights, replace=False, seed=1), whole[:count])
    assert_same(either.choice((50, 4), weights, replace=False, seed=1, select=np.s_[::-7, 1]), whole[1:200:4][::-7])


def test_more_classes_than_torch_takes():
    weights = np.ones(2**24 + 2**20, np.float32)
    weights[2**24 :: 2] = 0
    with LocalClient() as client:
        classes = client.choice(10**6, weights, replace=False, seed=1)
    beyond = classes[classes >= 2**24]
    assert np.unique(classes).size == 10**6
    assert (beyond % 2 == 1).all()
    assert stats.binomtest(beyond.size, 10**6, 1 / 33).pvalue > 1e-4


def test_more_draws_than_positive_weights_are_refused():
    with pytest.raises(InvalidArgument, match=r"^shape='4 draws': expected at most 3 without replacement"):
        Choice((2, 2), [1, 0, 2, 3], replace=False)


def test_a_profile_that_lacks_it_refuses_it(either):
    with pytest.raises(Unsupported, match="replace=False"):
        either.choice(2, [1, 2], replace=False, seed=1, profile="python")
