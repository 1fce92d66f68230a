"""Mixtures whose weights change at given positions."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from tensorgen import InvalidArgument, Mixture, from_json
from tensorgen_server.operations.mixture import plan
from tests.native.test_mixture import bound
from tests.support import specification
from tests.support.strategies import assert_same, schedules, seeds

TOP = 2**63 - 1
SIZES, SCHEDULE = [900, 50, 7, 300], {0: [7, 2, 1, 0], 333: [0, 3, 5, 1], 334: [1, 0, 0, 0], 700: [2, 3, 0, 5]}


def split_by_source(items, sizes):
    ends = np.cumsum(sizes)
    return [items[(end - size <= items) & (items < end)].tolist() for size, end in zip(sizes, ends, strict=True)]


def continues_each_shuffle(client, seed):
    """Each source's items are those that a mixture of that source alone gives."""
    taken = split_by_source(client.mixture(2000, SIZES, SCHEDULE, seed=seed), SIZES)
    alone = (client.mixture(len(own), SIZES, np.eye(4)[at], seed=seed).tolist() for at, own in enumerate(taken))
    return taken == list(alone)


@pytest.mark.parametrize("seed", range(3))
def test_each_source_continues_its_shuffle_across_every_change(either, seed):
    assert continues_each_shuffle(either, seed)


def test_it_would_not_if_counts_were_not_carried(local, monkeypatch):
    monkeypatch.setattr(plan, "_counts", lambda key, shares, lighter, end: np.zeros(shares.size, np.int64))
    assert not continues_each_shuffle(local, 0xB0057)


@given(schedule=schedules(600), seed=seeds)
def test_up_to_its_first_change_a_schedule_is_its_first_weights(local, schedule, seed):
    sizes, first_change = [11] * len(schedule[0]), min(schedule.keys() - {0}, default=700)
    plain = local.mixture(first_change, sizes, schedule[0], seed=seed)
    assert_same(local.mixture(700, sizes, schedule, seed=seed)[:first_change], plain)


def test_a_stage_that_changes_nothing_and_a_source_without_weight_change_nothing(local):
    repeated = {start: [*weights, 0] for start, weights in (SCHEDULE | {9: SCHEDULE[0], 801: SCHEDULE[700]}).items()}
    assert_same(local.mixture(2000, [*SIZES, 5], repeated, seed=1), local.mixture(2000, SIZES, SCHEDULE, seed=1))


@given(schedule=schedules(2000), seed=seeds)
def test_each_stage_keeps_to_its_shares_and_counts_tells_how_many_came(local, schedule, seed):
    ones, starts = [1] * len(schedule[0]), sorted(schedule)
    sources = local.mixture(2100, ones, schedule, seed=seed)
    for start, end in zip(starts, [*starts[1:], 2100], strict=True):
        shares = np.array(schedule[start]) / max(schedule[start])
        counts = np.bincount(sources[start:end], minlength=len(ones))
        assert np.abs(counts - (end - start) * shares / shares.sum()).max() <= 2 * bound(ones)
        assert not counts[np.array(schedule[start]) == 0].any()
        so_far = local.mixture(end, ones, schedule, counts=True, seed=seed)
        assert_same(so_far, np.bincount(sources[:end], minlength=len(ones)))


def test_a_rare_source_gets_its_share_of_many_short_stages(local):
    schedule = {100 * stage: [1, 0.001 + 0.001 * (stage % 2)] for stage in range(1000)}
    assert 120 < local.mixture(10**5, [1, 1], schedule, counts=True, seed=1)[1] < 180


@settings(max_examples=30)
@given(schedule=schedules(2**62), shuffle=st.booleans(), data=st.data())
def test_far_positions_are_the_specifications(local, schedule, shuffle, data):
    first = max(data.draw(st.sampled_from(sorted(schedule))) - 2, 0)
    arguments = {"num": TOP, "sizes": [5**k for k in range(len(schedule[0]))], "weights": schedule, "shuffle": shuffle}
    vector = {"op": "mixture", "dtype": "int64", "seed": 1, **arguments, "select": [[first, first + 5, 1]]}
    assert_same(local.mixture(**arguments, seed=1, select=np.s_[first : first + 5]), specification.elements(vector))


def test_a_thousand_stages_of_many_sources_cross_the_wire(client, local):
    schedule = dict(zip(range(0, 10**12, 10**9), np.random.default_rng(0).random((1000, 40)), strict=True))
    recipe, positions = Mixture(TOP, [10**6] * 40, schedule, seed=1), range(10**12 + 5, 0, -(10**7) - 1)
    assert_same(client.fetch(recipe, select=positions), local.fetch(recipe, select=positions, device="numpy"))
    assert client.mixture(TOP, [1] * 40, schedule, counts=True, seed=1).sum() == TOP


def test_counts_of_many_sources_are_those_of_the_indices(local):
    weights = np.random.default_rng(0).lognormal(0, 2, 5000)
    sources = local.mixture(10**6, [1] * 5000, weights, seed=1)
    assert_same(local.mixture(10**6, [1] * 5000, weights, counts=True, seed=1), np.bincount(sources, minlength=5000))


def test_unshuffled_sources_are_read_in_order(either):
    taken = split_by_source(either.mixture(2000, SIZES, SCHEDULE, shuffle=False, seed=1), SIZES)
    for own, size, end in zip(taken, SIZES, np.cumsum(SIZES), strict=True):
        assert own == [end - size + count % size for count in range(len(own))]


def test_a_schedule_as_people_keep_it():
    recipe = Mixture(9, [5, 5], {0: [1, 2], 10**9: [3, 1]}, seed=1)
    for schedule in (
        {1e9: np.array([3, 1]), np.int64(0): (1, 2)},
        {"0": [1, 2], "1e9": [3, 1]},
        OmegaConf.create("{0: [1, 2], 1_000_000_000: [3, 1]}"),
        recipe.weights,
        dict(recipe.weights),
    ):
        assert Mixture(9, [5, 5], schedule, seed=1) == recipe
    assert pickle.loads(pickle.dumps(recipe)) == from_json(recipe.to_json()) == recipe
    assert Mixture(9, [5, 5], {0: [1, 2]}, seed=1) == Mixture(9, [5, 5], [1, 2], seed=1)


@pytest.mark.parametrize(
    ("schedule", "problem"),
    [
        ({5: [1, 1, 0]}, "weights='a schedule that starts at 5'"),
        ({}, "weights='0 stages'"),
        (dict.fromkeys(range(1001), (1, 1, 0)), "weights='1,001 stages'"),
        ({0: [1, 1, 0], -3: [1, 1, 0]}, "weights=-3: expected a schedule whose keys are positions"),
        ({0: [1, 1, 0], 0.5: [1, 1, 0]}, "weights=0.5"),
        ({"web": 0.5}, "weights='web'"),
        ({0: [1, 1, 0], "nan": [1, 1, 0]}, "weights='nan'"),
        ({0: [1, 1, 0], 9: [1, 1, 0], "9": [1, 2, 0]}, "weights[9]='a stage at 9'"),
        ({0: [1, 1, 0], 9: [1, -1, 0]}, "weights[9][1]=-1.0"),
        ({0: [1, 1, 0], 9: [0, 0, 0]}, "weights[9]='all 0'"),
        ({0: [1, 1], 9: [1, 1, 0]}, "weights[0]='2 numbers': expected 3, as in sizes"),
        ({0: 0.5, 1: 0.5}, "weights[0]=0.5: expected a flat list"),
        ({0: [1, 1, 0], 9: [1, 1, 2]}, "sizes[2]=0: expected 1 or more, since weights[9][2] is 2.0"),
    ],
)
def test_a_mistake_is_named_with_its_position(schedule, problem):
    with pytest.raises(InvalidArgument, match=f"^{re.escape(problem)}"):
        Mixture(9, [5, 5, 0], schedule)
