"""Uniform: its bounds, its shares and its overlay."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from tensorgen import Diagonal, InvalidArgument
from tensorgen.values.dtypes import FLOATS
from tests.support import specification
from tests.support.strategies import NUMERIC, assert_same, numbers, seeds


@pytest.mark.parametrize("dtype", FLOATS)
@given(data=st.data(), seed=seeds)
def test_floats_lie_in_the_range_after_rounding(local, dtype, data, seed):
    low, high = sorted(data.draw(st.tuples(numbers(dtype), numbers(dtype))))
    assume(low < high)
    if specification.rounded(low, dtype.value, math.ceil) >= high:
        with pytest.raises(InvalidArgument, match="has no value in"):
            local.uniform(1, low, high, dtype=dtype)
        return
    got = local.uniform(3000, low, high, seed=seed, dtype=dtype)
    assert low <= got.min().item() <= got.max().item() < high
    vector = {"op": "uniform", "dtype": dtype.value, "shape": [8], "low": low, "high": high, "seed": seed}
    assert_same(got[:8], specification.elements(vector))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (2.1, 9), (-0.37, -0.001)])
def test_a_values_share_is_its_gap_to_the_next(client, dtype, low, high):
    got = client.uniform(4_000_000, low, high, seed=1, dtype=dtype)
    with np.errstate(invalid="ignore"):
        every = np.unique(np.arange(2**16, dtype=np.uint16).view(got.dtype).astype(np.float64))
    edges = np.append(every[(low <= every) & (every < high)], high)
    edges = edges[np.append(np.diff(edges) > 1e-5, True) | (edges == edges[0])]  # the rarest values share a bin
    counts = np.histogram(got.astype(np.float64), edges)[0]
    assert stats.chisquare(counts, np.diff(edges) / np.ptp(edges) * got.size).pvalue > 1e-4


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("float32", -3e38, 3e38), ("float64", -1.7e308, 1.7e308), ("float32", 0, 1)]
)
def test_wide_ranges_are_finite_and_even(client, dtype, low, high):
    got = client.uniform(10**6, low, high, seed=2, dtype=dtype).astype(np.float64)
    assert stats.kstest((got / 2 - low / 2) / (high / 2 - low / 2), "uniform").pvalue > 1e-4


def test_bfloat16_never_reaches_one_and_hardly_ever_zero(client):
    got = client.uniform(10**7, seed=3, dtype="bfloat16")
    assert got.max() == 0.99609375
    assert np.count_nonzero(got == 0) <= 1


def test_narrow_ranges(client):
    found, counts = np.unique(client.uniform(10**6, 2**24, 2**24 + 4, seed=4), return_counts=True)
    assert found.tolist() == [2**24, 2**24 + 2]
    assert stats.chisquare(counts).pvalue > 1e-4
    assert client.uniform(10**5, 2.1, 9, seed=4, dtype="bfloat16").min() == 2.109375
    doubles = client.uniform(10**5, 1 + 1e-9, 1 + 2e-9, seed=4, dtype="float64")
    assert 1 + 1e-9 <= doubles.min() < doubles.max() < 1 + 2e-9


@pytest.mark.parametrize("dtype", FLOATS)
def test_equal_bounds_give_the_nearest_value(either, dtype):
    assert_same(either.uniform(5, -0.3, -0.3, dtype=dtype), np.full(5, -0.3).astype(dtype.dtype))


def test_integers_have_no_modulo_bias(client):
    assert np.mean(client.uniform(4 * 10**6, 0, 2e8, seed=5, dtype="int64") < 94967296) == pytest.approx(
        0.4748, abs=0.001
    )
    wide = client.uniform(10**6, -(2**63), 2**62, seed=5, dtype="int64")
    assert np.mean(wide < -(2**62)) == pytest.approx(1 / 3, abs=0.002)
    assert stats.chisquare(np.bincount(wide % 3)).pvalue > 1e-4


@pytest.mark.parametrize(
    ("span", "dtype"), [(2**32 - 1, "int32"), (2**32, "int32"), *((2**32 + more, "int64") for more in (-1, 0, 1))]
)
def test_spans_on_either_side_of_a_word_follow_the_specification(local, span, dtype):
    low = -(2**31)
    element = specification.uniform(specification.bit_source("uniform", 3), low, low + span, dtype)
    assert local.uniform(99, low, low + span, seed=3, dtype=dtype).tolist() == list(map(element, range(99)))


@pytest.mark.parametrize("dtype", [dtype for dtype in NUMERIC if not dtype.is_float])
def test_integers_can_cover_their_whole_dtype(either, dtype):
    got = either.uniform(10**6, dtype.min, dtype.max + 1, seed=6, dtype=dtype)
    for byte in got.view(np.uint8).reshape(10**6, -1).T:
        assert stats.chisquare(np.bincount(byte, minlength=256)).pvalue > 1e-4
    assert set(either.uniform(99, dtype.max - 1, dtype.max + 1, seed=6, dtype=dtype).tolist()) == {
        dtype.max - 1,
        dtype.max,
    }


@pytest.mark.parametrize("dtype", NUMERIC)
def test_the_overlay_sets_the_diagonal_and_nothing_else(either, dtype):
    expected = either.uniform((700, 700), 0, 50, seed=7, dtype=dtype)
    np.fill_diagonal(expected[:699, :699], 99)
    assert_same(either.uniform((700, 700), 0, 50, diag=Diagonal(699, 700, 99), seed=7, dtype=dtype), expected)


def test_an_overlay_wider_than_the_other_integers_survives_the_wire(client):
    assert client.uniform(10**6, 0, 5, diag=Diagonal(1, 2**63 - 1, 2**63 - 1), dtype="int64")[0] == 2**63 - 1


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"low": 1 + 1e-9, "high": 1 + 2e-9}, "high"),
        ({"low": 2, "high": 1}, "high"),
        ({"high": np.inf}, "high"),
        ({"low": -1e39}, "low"),
        ({"low": 0.5, "high": 3, "dtype": "int8"}, "low"),
        ({"low": 3, "high": 3, "dtype": "int8"}, "high"),
        ({"high": 129, "dtype": "int8"}, "high"),
        ({"high": 2.5, "dtype": "int64"}, "high"),
        ({"low": -1, "dtype": "uint8"}, "low"),
        ({"diag": Diagonal(65537, 65535)}, "diag.num"),
        ({"diag": Diagonal(601, 600)}, "diag.num"),
        ({"diag": Diagonal(1, 0, 0.5), "dtype": "int32"}, "diag.value"),
        ({"diag": Diagonal(1, 0, 1e5), "dtype": "float16"}, "diag.value"),
    ],
)
def test_what_has_no_right_answer_is_refused(either, arguments, field):
    with pytest.raises(InvalidArgument, match=f"^{field}=.*expected"):
        either.uniform((600, 600), **arguments)


def test_a_negative_step_is_refused():
    with pytest.raises(InvalidArgument, match=r"diag\.step=-1"):
        Diagonal(2, -1)
