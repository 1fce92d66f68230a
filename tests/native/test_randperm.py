"""Shuffles: that each is a bijection, and that they are as random as a fair one."""

import functools

import numpy as np
import pytest

from tensorgen import DType, InvalidArgument, Randperm, Unsupported
from tensorgen_server.operations.randperm import reference
from tests.support import shuffle_statistics as statistics
from tests.support.plans import plan_of

# Both sides of each threshold: 4096 (Fisher-Yates) and 2**20 (fewer rounds). 4096 and 2**20 fill their grids exactly.
WHOLE_SIZES = [1000, 4096, 4097, 66 * 66, 2**16, 2**16 + 1, 2**20, 2**20 + 1, 1026 * 1026]
HUGE_SIZES = [2**32 + 1, 10**12, 2**62 + 1, 2**63 - 1]


@pytest.fixture(scope="module")
def shuffle(local):
    return lambda n, seed, stream, select: local.randperm(n, seed=seed, stream=stream, select=select)


def test_every_small_size_is_a_bijection(local):
    for n in [*range(6000), *(2**k + step for k in range(13, 25) for step in (-1, 0, 1))]:
        assert (np.bincount(local.randperm(n, seed=n), minlength=n) == 1).all(), n


@pytest.mark.parametrize("n", [2**k + step for k in (31, 32, 48, 62, 63) for step in (-1, 0, 1)][:-2])
def test_parts_of_a_huge_shuffle_are_distinct_and_in_range(client, n):
    values = np.concatenate([client.randperm(n, seed=1, select=part) for part in (np.s_[: 10**5], np.s_[-(10**5) :])])
    assert np.unique(values).size == values.size
    assert 0 <= values.min() < n // 1000
    assert n - n // 1000 < values.max() < n


@pytest.mark.parametrize("n", range(2, 7))
def test_every_order_is_as_likely(shuffle, n):
    assert statistics.all_orders(shuffle, n) > 1e-4


@pytest.mark.parametrize("n", [7, 16])
def test_every_value_is_as_likely_at_each_position_of_a_tiny_shuffle(shuffle, n):
    assert statistics.position_by_value(shuffle, n) > 1e-4


@pytest.mark.parametrize("n", [pytest.param(n, marks=[pytest.mark.slow] * (n > 10**6)) for n in WHOLE_SIZES])
@pytest.mark.parametrize("statistic", [statistics.parity, statistics.fixed_points])
def test_whole_shuffles_look_fair(shuffle, statistic, n):
    assert statistic(shuffle, n) > 1e-4


@pytest.mark.parametrize("n", WHOLE_SIZES + HUGE_SIZES)
@pytest.mark.parametrize("statistic", statistics.ON_PARTS)
def test_parts_of_shuffles_look_fair(shuffle, statistic, n):
    assert statistic(shuffle, n) > 1e-4


def _affine(n, seed, stream, select):
    """a*i + b modulo a power of two, with careless seeding."""
    return ((np.arange(n) * (4 * (seed // 2 * 7919 % n) + 1) + 2 * (seed // 2 + stream // 2)) % n)[select or ...]


def _biased_swaps(n, seed, *_):
    order = np.arange(n)
    for here, there in enumerate(np.random.default_rng(seed).integers(n, size=n)):
        order[[here, there]] = order[[there, here]]
    return order


def _our_network(n, seed, stream, select, **changes):
    key, grid, _ = plan_of(Randperm(n, seed=seed, stream=stream))
    return reference.elements(np.arange(n, dtype=np.uint64)[select or ...], key, grid._replace(**changes), DType.INT64)


@pytest.mark.parametrize(
    ("statistic", "weak", "n"),
    [
        (statistics.all_orders, _biased_swaps, 4),
        (statistics.position_by_value, _biased_swaps, 7),
        (statistics.parity, functools.partial(_our_network, rows=65, columns=65), 65 * 65),
        (statistics.neighbouring_positions, functools.partial(_our_network, rounds=2), 66 * 66),
        *[(statistic, _affine, 4096) for statistic in (statistics.fixed_points, *statistics.ON_PARTS)],
    ],
)
def test_each_statistic_rejects_a_weak_shuffle(statistic, weak, n):
    assert statistic(weak, n) < 1e-8


@pytest.mark.parametrize("n", [0, 1, 2, 7, *WHOLE_SIZES])
def test_the_inverse_is_the_shuffle_sorted(either, n):
    np.testing.assert_array_equal(either.randperm(n, seed=3, inverse=True), np.argsort(either.randperm(n, seed=3)))


@pytest.mark.parametrize("n", HUGE_SIZES)
def test_the_inverse_finds_items_in_a_huge_shuffle(client, n):
    positions = np.r_[0, n - 1, np.random.default_rng(0).integers(n, size=50_000)]
    items = client.randperm(n, seed=3, stream=4, select=positions)
    np.testing.assert_array_equal(client.randperm(n, seed=3, stream=4, inverse=True, select=items), positions)


def test_an_inverse_is_never_taken_for_its_shuffle(client):
    forward, inverse = (Randperm(9, seed=1, inverse=flag) for flag in (False, True))
    assert forward != inverse
    assert repr(forward) != repr(inverse)  # which names Dask's graph
    first, second = client.batch([forward, inverse])
    assert second.tolist() == np.argsort(first).tolist() != first.tolist()
    with pytest.raises(Unsupported, match="for inverse use one of native"):
        client.randperm(9, inverse=True, profile="torch")


def test_a_large_shuffle_has_no_modulo_bias(client):
    assert np.mean(client.randperm(2e8, seed=1, select=np.s_[: 10**6]) < 94967296) == pytest.approx(0.4748, abs=0.0015)


@pytest.mark.parametrize(
    ("dtype", "n"),
    [
        ("int8", 128),
        ("uint8", 256),
        ("bfloat16", 257),
        ("float16", 2049),
        ("int16", 2**15),
        ("uint16", 2**16),
        ("float32", 2**24 + 1),
    ],
)
def test_a_dtype_takes_every_n_that_it_holds_exactly(client, local, dtype, n):
    np.testing.assert_array_equal(client.randperm(n, seed=2, dtype=dtype).astype(np.int64), local.randperm(n, seed=2))
    with pytest.raises(InvalidArgument, match=f"n={n + 1}: expected at most {n} in {dtype}"):
        client.randperm(n + 1, dtype=dtype)


@pytest.mark.parametrize("n", [-1, 2.5, 2**63])
def test_a_bad_count_is_refused(client, n):
    with pytest.raises(InvalidArgument, match=r"^n="):
        client.randperm(n)
