"""Ones and zeros: that they come as often as asked, however rarely, and independently."""

import math

import numpy as np
import pytest
from scipy import stats

from tensorgen import Bernoulli, DType, InvalidArgument, Unsupported
from tensorgen_server.operations.bernoulli import reference
from tests.support import specification
from tests.support.plans import plan_of
from tests.support.strategies import assert_same


@pytest.mark.parametrize("dtype", DType)
def test_every_dtype_has_the_same_ones(either, dtype):
    ones = either.bernoulli((700, 1000), 0.3, seed=1)
    assert ones.dtype == bool
    assert set(np.unique(ones.view(np.uint8))) == {0, 1}
    assert_same(either.bernoulli((700, 1000), 0.3, seed=1, dtype=dtype), ones.view(np.uint8).astype(dtype.dtype))


def test_zero_and_one_are_exact(local):
    assert not local.bernoulli(2**26, 0, seed=1).any()
    assert local.bernoulli(2**26, 1, seed=1).all()


def frequency(draw, p, size=2**24):
    return stats.binomtest(int(np.count_nonzero(draw(size, p, 1))), size, p).pvalue


def neighbours(draw, p, size=2**20):
    """Each of a block's eight elements beside every other, and beside the next seed's."""
    columns = np.concatenate([draw(size, p, seed).reshape(-1, 8).T for seed in (1, 2)]).astype(int)
    tables = [np.bincount(2 * columns[a] + columns[b]).reshape(2, 2) for a in range(16) for b in range(a)]
    return min(stats.chi2_contingency(table).pvalue for table in tables) * len(tables)


@pytest.fixture(scope="module")
def draw(local):
    return lambda size, p, seed: local.bernoulli(size, p, seed=seed)


@pytest.mark.parametrize("p", [0.5, 0.3, 1e-3, 2**-16, 1e-5, 3e-6, 1 - 3e-6])
def test_ones_come_as_often_as_asked(draw, p):
    assert frequency(draw, p) > 1e-4


@pytest.mark.parametrize("p", [0.5, 0.1])
def test_elements_are_independent(draw, p):
    assert neighbours(draw, p) > 1e-4


def count_ones(local, size, p):
    return sum(np.count_nonzero(chunk) for chunk in local.stream(Bernoulli(size, p, seed=1)))


@pytest.mark.slow
def test_a_tiny_p_does_not_fire_too_often(local):
    """Comparing a float32 uniform with 1e-10 would give some 125 here."""
    least, most = stats.poisson(2**37 * 1e-10).interval(0.999)
    assert 0 < least <= count_ones(local, 2**37, 1e-10) <= most


@pytest.mark.parametrize("device", ["cpu", "numpy"])
def test_an_element_turns_at_the_very_p_that_its_bits_spell(local, device):
    rare = np.flatnonzero(local.bernoulli(2**26, 1e-7, seed=1))  # whose first 23 bits are zero
    assert rare.size
    for index in [0, 1, 7, 2**62 + 5, *rare.tolist()]:
        spelled = specification.eighty_bits(specification.bit_source("bernoulli", 1), index) / 2**80
        for toward, expected in ((0, False), (1, True)):
            p = math.nextafter(spelled, toward)
            assert local.bernoulli(2**63 - 1, p, seed=1, select=index, device=device) == expected


def _without_the_lower_bits(size, p, seed):
    key, chance, _ = plan_of(Bernoulli(size, p, seed=seed))
    return reference.elements(np.arange(size, dtype=np.uint64), key, chance._replace(tail=0), DType.BOOL)


def test_the_statistics_reject_broken_versions(draw):
    assert frequency(_without_the_lower_bits, 1e-5, 2**22) < 1e-8
    assert neighbours(lambda size, p, seed: draw(size + 8, p, 1)[seed:][:size], 0.5) < 1e-8  # a seed that only shifts


@pytest.mark.parametrize("p", [-1e-300, 1.0000001, math.nan, math.inf, "0.5", [0.1, 0.2], None])
def test_what_is_no_probability_is_refused(client, p):
    with pytest.raises(InvalidArgument, match=r"^p="):
        client.bernoulli(3, p)


def test_bool_and_bernoulli_belong_together_and_to_the_native_profile(either):
    with pytest.raises(Unsupported, match=r"dtype='bool': .* for uniform"):
        either.uniform(10**6, 0, 2, dtype=bool)
    with pytest.raises(Unsupported, match="one that has bernoulli"):
        either.bernoulli(3, profile="torch")
