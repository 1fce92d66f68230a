"""Weighted indices: their shares, their tables, and the weights that people pass."""

import math
import pickle
import re
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from tensorgen import Choice, InvalidArgument, ResourceExhausted, Unsupported
from tensorgen_server import LocalClient, Server
from tensorgen_server.operations.choice import plan
from tests.support import specification
from tests.support.strategies import assert_same, weight_lists

RNG = np.random.default_rng(0)
WEIGHTS = {
    "few": np.array([0, 1, 2, 0, 0, 3.5, 0]),
    "even": np.ones(1000),
    "zipf": 1 / np.arange(1, 70_001),
    "one heavy, many light": np.r_[1, np.full(10**6, 1e-9)],
    "sparse": RNG.random(200_000) * (RNG.random(200_000) < 0.01),
}


def shares(classes, weights, groups=300):
    """Neighbouring classes are pooled, and so are classes that are far apart."""
    results, numbers = [], np.arange(weights.size)
    for pooled in (numbers * groups // weights.size, numbers % groups):
        expected = np.bincount(pooled, weights, groups) / weights.sum() * classes.size
        seen = np.bincount(pooled[classes], minlength=groups)
        results.append(stats.chisquare(seen[expected > 0], expected[expected > 0]).pvalue)
    return min(results)


@pytest.mark.parametrize("name", WEIGHTS)
def test_classes_come_by_their_shares(local, name):
    classes = local.choice(2**22, WEIGHTS[name], seed=1)
    assert (WEIGHTS[name][classes] > 0).all()
    assert shares(classes, WEIGHTS[name]) > 1e-4
    assert_same(classes[:50_000], local.choice(50_000, WEIGHTS[name], seed=1, device="numpy"))


def test_the_statistic_rejects_a_search_in_float32():
    weights = WEIGHTS["one heavy, many light"]
    ends = np.cumsum(weights, dtype=np.float32)
    assert shares(np.searchsorted(ends, RNG.random(2**22, np.float32) * ends[-1]), weights) < 1e-8


def test_neighbours_and_streams_are_independent(local):
    first, second = (local.choice(2**20, [1, 2, 3, 4], seed=1, stream=stream) for stream in (0, 1))
    for x, y in ((first[::2], first[1::2]), (first, second)):
        assert stats.chi2_contingency(np.bincount(4 * x + y).reshape(4, 4)).pvalue > 1e-4


@given(weights=weight_lists)
def test_any_weights_give_what_the_specification_does(local, weights):
    vector = {"op": "choice", "dtype": "int64", "shape": [40], "seed": 1, "weights": weights}
    assert_same(local.choice(40, weights, seed=1), specification.elements(vector))


def test_more_classes_than_torch_takes(local):
    weights = np.ones(2**24 + 2**20, np.float32)
    weights[2**24 :: 2] = 0
    with LocalClient() as client:
        classes = client.choice(10**6, weights, seed=1)
    beyond = classes[classes >= 2**24]
    assert (beyond % 2).all()
    assert stats.binomtest(beyond.size, classes.size, 1 / 33).pvalue > 1e-4


def test_a_server_takes_as_many_classes_as_fit_a_request(local):
    with Server(backends="cpu", max_request_bytes="2MiB") as server, server.client() as client:
        for size in (9, 10**6):
            recipe = Choice(size, np.arange(2**18 - 9), seed=1)
            assert_same(client.fetch(recipe), local.fetch(recipe))
        with pytest.raises(ResourceExhausted, match="max-request-bytes"):
            client.choice(9, np.ones(2**18))


def test_a_large_table_is_made_once_and_kept_only_in_spare_memory():
    recipe = Choice(10**9, np.ones(10**6), seed=1)
    with (
        mock.patch.object(plan, "_guide", wraps=plan._guide) as guide,
        # A request that arrives slowly counts as three of the largest, which must leave room for the table.
        Server(backends="cpu", max_memory="100MiB", max_request_bytes="9MiB") as server,
        server.client() as client,
    ):
        for block in range(3):
            client.fetch(recipe.with_seed(1, block), select=np.s_[block : block + 9])
        assert guide.call_count == 1
        client.randperm(24 * 10**6, profile="torch", select=0)  # which holds 92 MiB
        client.fetch(recipe, select=0)
        assert guide.call_count == 2
    with pytest.raises(ResourceExhausted, match="max-memory"):
        LocalClient(max_memory="8MiB").fetch(recipe, select=0)


def test_a_recipe_is_frozen_and_equal_by_its_weights(local):
    weights = np.arange(100.0)
    recipe = Choice(50, weights, seed=1)
    twins = [Choice(50, given, seed=1) for given in (range(100), weights.astype("f2"), [-0.0, *range(1, 100)])]
    twins.append(pickle.loads(pickle.dumps(recipe)))
    weights[50] = 1e9
    changed = Choice(50, weights, seed=1)
    assert {recipe, *twins} == {recipe} != {changed}
    assert repr(recipe) == repr(twins[0]) != repr(changed)  # which names Dask's graph
    assert np.asarray(recipe.weights).tolist() == list(range(100))
    assert set(local.fetch(changed)) == {50} != set(local.fetch(recipe))
    for each in (recipe, twins[-1]):
        with pytest.raises(ValueError, match="read-only"):
            each.weights.array[0] = 1


@pytest.mark.frameworks
def test_weights_may_be_any_torch_tensor():
    import torch

    for weights in (torch.tensor([1.0, 2, 0], requires_grad=True), torch.tensor([1, 2, 0]).bfloat16()):
        assert Choice(3, weights, seed=1) == Choice(3, [1, 2, 0], seed=1)


@pytest.mark.parametrize(
    ("weights", "field"),
    [
        ([1, -1e-300], "weights[1]"),
        ([1, 1, math.nan], "weights[2]"),
        (np.r_[np.ones(70_000), math.inf], "weights[70000]"),
        ([1, None], "weights[1]"),
        ([1, "2"], "weights[1]"),
        ([1, 10**400], "weights[1]"),
        *[(weights, "weights") for weights in ([0, 0.0], [], [[1, 2]], [[1], [1, 2]], 3, "12", {1: 2}, None)],
    ],
)
def test_bad_weights_are_named(client, weights, field):
    with pytest.raises(InvalidArgument, match=f"^{re.escape(field)}=") as caught:
        client.choice(3, weights)
    assert caught.value.field == field


def test_the_dtype_must_be_an_integer_that_holds_every_class(client):
    assert client.choice(9, [0] * 255 + [1], dtype="uint8").tolist() == [255] * 9
    with pytest.raises(InvalidArgument, match="holds the last index, 256"):
        client.choice(9, [1] * 257, dtype="uint8")
    with pytest.raises(Unsupported, match="for choice"):
        client.choice(9, [1], dtype="float32")
