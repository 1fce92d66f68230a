"""The frameworks' weighted choices where they are long, skewed or rounded, beside the frameworks."""

import random

import numpy as np
import pytest

from tensorgen import Choice, InvalidArgument, ResourceExhausted, Unsupported, from_json
from tests.support.frameworks import seeded
from tests.support.strategies import assert_same

MANY = np.random.default_rng(0).random(300_000) ** 8


@pytest.mark.parametrize("profile", ["numpy", "numpy-legacy"])
@pytest.mark.parametrize(("weights", "count"), [(MANY, 200_000), (MANY, 5), (0.5 ** np.arange(900), 900)])
def test_numpy_without_replacement_in_many_rounds(either, profile, weights, count):
    ours, theirs, p = either.generator(1, profile=profile), seeded(profile, 1), weights / weights.sum()
    assert_same(ours.choice((count // 5, 5), p, replace=False), theirs.choice(p.size, (count // 5, 5), False, p))
    assert_same(ours.uniform(3), theirs.random(3))


@pytest.mark.parametrize("profile", ["numpy", "numpy-legacy"])
@pytest.mark.parametrize(
    ("n", "count"),
    [(1, 1), (10_000, 10_000), (10**6, 20_000), (10**6, 20_001), (10**6, 0), (10**7, 200_000), (200_000, 200_000)],
)
def test_numpy_without_weights_on_both_sides_of_its_thresholds(client, profile, n, count):
    expected = seeded(profile, 1).choice(n, count, replace=False)
    recipe = from_json(Choice(count, n, replace=False, seed=1, profile=profile).to_json())
    assert_same(client.fetch(recipe), expected)
    assert_same(client.fetch(recipe, select=np.s_[::-3]), expected[::-3].copy())


def test_a_few_of_a_huge_number_are_cheap_and_many_are_refused(client):
    expected = np.random.default_rng(1).choice(2**62, 9, replace=False)
    assert_same(client.choice(9, 2**62, replace=False, seed=1, profile="numpy"), expected)
    with pytest.raises(ResourceExhausted):
        client.choice(10**9, 2**62, replace=False, profile="numpy", select=0)


def test_python_with_many_weights_and_with_none(client):
    ours, theirs = client.generator(1, profile="python"), random.Random(1)
    assert ours.choice(50_000, MANY).tolist() == theirs.choices(range(MANY.size), MANY.tolist(), k=50_000)
    assert ours.choice(50_000, np.ones(999)).tolist() == theirs.choices(range(999), k=50_000)


@pytest.mark.frameworks
@pytest.mark.parametrize("convert", ["tolist", "float", "double"])
def test_torch_sums_in_the_dtype_of_the_weights(either, convert):
    import torch

    weights = getattr(torch.tensor(MANY), convert)()
    ours, theirs = either.generator(1, profile="torch-exact"), seeded("torch", 1)
    for count in (100_000, 1, 1, 2, 1):
        expected = torch.multinomial(torch.as_tensor(weights), count, True, generator=theirs)
        assert_same(ours.choice(count, weights), expected.numpy())


def test_the_two_dtypes_differ_and_survive_json(local):
    single, double = (Choice(9999, MANY, weights_dtype=each, seed=1, profile="torch-exact") for each in ("f32", "f64"))
    assert (local.fetch(single) != local.fetch(double)).mean() > 0.5
    assert [from_json(each.to_json()) for each in (single, double)] == [single, double]


@pytest.mark.parametrize(
    ("profile", "arguments", "kind", "message"),
    [
        ("native", {"weights": 9}, InvalidArgument, "a flat list"),
        ("native", {"weights": [1], "weights_dtype": "float32"}, InvalidArgument, "outside profile torch-exact"),
        ("numpy", {"weights": 0}, InvalidArgument, "weights=0"),
        ("numpy", {"weights": 2, "replace": False}, InvalidArgument, "at most 2 without"),
        ("python", {"weights": [1, 1, 1], "replace": False}, Unsupported, "numpy-legacy"),
        ("python", {"weights": [1e308, 1e308]}, InvalidArgument, "sum fits float64"),
        ("torch-exact", {"weights": [1, 1, 1], "replace": False}, Unsupported, "replace"),
        ("torch-exact", {"weights": np.ones(3, np.float16)}, Unsupported, "float32 or float64"),
        ("torch-exact", {"weights": [1e-60]}, InvalidArgument, "fit float32"),
        ("torch-exact", {"weights": [3e38, 3e38]}, InvalidArgument, "sum fits float32"),
    ],
)
def test_a_refusal(either, profile, arguments, kind, message):
    with pytest.raises(kind, match=message):
        either.choice(3, **arguments, profile=profile)
