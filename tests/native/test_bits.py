"""Philox, the keys, and the frozen vectors."""

import hashlib
import json

import numpy as np
import pytest
from scipy import stats

from tensorgen_server.backends.known_answers import NATIVE_VECTORS
from tensorgen_server.operations.common.reference import philox
from tests.support import specification

ONES = 0xFFFFFFFF
PUBLISHED = [  # Random123's known answers
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((ONES,) * 4, (ONES,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


@pytest.mark.parametrize(("counter", "key", "output"), PUBLISHED)
def test_philox_gives_the_published_answers(counter, key, output):
    assert specification.philox(counter, key) == output
    assert tuple(philox([np.array([word], np.uint64) for word in counter], key).ravel()) == output


def test_the_frozen_vectors_follow_from_the_specification():
    vectors = list(map(json.loads, NATIVE_VECTORS.read_text().splitlines()))
    assert len(vectors) > 100
    for vector in vectors:
        assert hashlib.sha256(specification.elements(vector).tobytes()).hexdigest() == vector["sha256"], vector


def test_a_generators_calls_follow_the_specification(either):
    rng = either.generator(42)
    for call, op in enumerate(["uniform", "normal", "uniform"]):
        expected = specification.elements({"op": op, "dtype": "float32", "shape": [9], "seed": 42}, call)
        np.testing.assert_array_equal(getattr(rng, op)(9), expected)


@pytest.mark.parametrize(
    ("first", "second"),
    [((1, 0), (2**32 + 1, 0)), ((0, 1), (1, 0)), ((0, 0), (1, 0)), ((5, 0), (5, 1)), ((5, 1), (5, 2**32 + 1))],
)
def test_seeds_and_streams_are_unrelated(client, first, second):
    x, y = (client.uniform(10**5, seed=seed, stream=stream, dtype="float64") for seed, stream in (first, second))
    assert stats.pearsonr(x, y).pvalue > 1e-4
    assert np.intersect1d(x, y).size == 0


def test_operations_are_unrelated(client):
    uniform, normal = client.uniform(10**5, seed=1), client.normal(10**5, seed=1)
    assert stats.chi2_contingency(np.histogram2d(uniform, stats.norm.cdf(normal), 8)[0]).pvalue > 1e-4


def test_zero_is_an_ordinary_seed_and_a_negative_one_is_its_complement(either):
    np.testing.assert_array_equal(either.uniform(9, seed=0), either.uniform(9, seed=0))
    np.testing.assert_array_equal(
        either.uniform(9, seed=-2, stream=-1), either.uniform(9, seed=2**64 - 2, stream=2**64 - 1)
    )
    assert not np.array_equal(either.uniform(9), either.uniform(9))
