"""Linspace against exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorgen import DType, InvalidArgument
from tests.support import specification
from tests.support.strategies import NUMERIC, assert_same, numbers


def exact(start, stop, num, dtype, indices, endpoint=True):
    element = specification.linspace(start, stop, num, dtype.value, endpoint)
    return np.array(list(map(element, indices)), np.float64 if dtype.is_float else np.int64).astype(dtype.dtype)


@pytest.mark.parametrize("dtype", NUMERIC)
@given(data=st.data(), endpoint=st.booleans())
def test_every_element_is_the_exact_value_rounded_once(local, dtype, data, endpoint):
    start, stop = data.draw(numbers(dtype)), data.draw(numbers(dtype))
    num = data.draw(st.integers(0, 70) | st.integers(1, 2**63 - 1) | st.integers(1, 62).map(lambda k: 2**k + 1))
    # Elements change most in size at the ends and where they cross zero.
    crossing = int(num * Fraction(start) / (Fraction(start) - Fraction(stop))) if start != stop else 0
    places = 0, num, num // 2, crossing, data.draw(st.integers(0, num))
    indices = sorted({i for place in places for i in range(place - 9, place + 9) if 0 <= i < num})
    got = local.linspace(start, stop, num, endpoint=endpoint, dtype=dtype, select=indices)
    assert_same(got, exact(start, stop, num, dtype, indices, endpoint))


@pytest.mark.parametrize("dtype", [DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64, DType.INT64])
@pytest.mark.parametrize("nudge", [0, 5e-324, -5e-324, 1e-30, -1e-30])
def test_ties_go_to_even_unless_the_smallest_start_breaks_them(either, dtype, nudge):
    stop = min(2 ** (dtype.precision + 3), 2**60)
    indices = range(stop - 1500, stop + 1)
    got = either.linspace(nudge, stop, stop + 1, dtype=dtype, select=np.s_[-1501:])
    assert_same(got, exact(nudge, stop, stop + 1, dtype, indices))


@pytest.mark.parametrize("dtype", [DType.INT64, DType.FLOAT32])
@pytest.mark.parametrize("num", [2**power + step for power in range(41, 57, 2) for step in (-1, 0, 1)])
def test_the_nearest_misses_on_either_side_of_the_short_kernels_limit(local, dtype, num):
    for stop in (num - 2, num, 3 * 2**24):
        for first in (0, num // 2 - 1000, num - 2000):
            got = local.linspace(0, stop, num, dtype=dtype, select=slice(first, first + 2000))
            indices = [0, 1, 2, 999, 1000, 1001, 1023, 1024, 1998, 1999]
            assert_same(got[indices], exact(0, stop, num, dtype, [first + index for index in indices]))


@pytest.mark.parametrize("dtype", [DType.INT64, DType.FLOAT32, DType.FLOAT64])
@pytest.mark.parametrize("steps", [2**power + step for power in (11, 12, 13, 32) for step in (-1, 0, 1)])
def test_the_nearest_misses_on_either_side_of_a_small_denominator(local, dtype, steps):
    scale = 2**20 if steps < 2**20 else 1  # so that the denominator is near 2^32
    for start, stop in ((0, steps - 1), (-1 / scale, steps + 1 - 1 / scale), (2**23 + 1 / scale, 2**23 + steps / 2)):
        indices = np.concatenate([np.arange(1000) + first for first in (0, steps // 2 - 500, steps - 999)])
        got = [local.linspace(start, stop, steps + 1, dtype=dtype, select=slice(k, k + 1000)) for k in indices[::1000]]
        assert_same(np.concatenate(got), exact(start, stop, steps + 1, dtype, indices.tolist()))


@pytest.mark.parametrize("dtype", [DType.INT64, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64])
@pytest.mark.parametrize("step", [-1, 3, -3, -7])
def test_strides_keep_the_ties_of_a_slope_that_no_binary_fraction_holds(local, dtype, step):
    start = 2 ** min(dtype.precision - 1, 60)
    got = local.linspace(start, start + 1024, 6145, dtype=dtype, select=np.s_[::step])
    assert_same(got, exact(start, start + 1024, 6145, dtype, range(6145)[::step]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_exact_rounding_agrees_with_numpys_casts(dtype):
    singles = np.random.default_rng(0).standard_normal(2000, np.float32) * np.float32(2.0) ** np.arange(-30, 10).repeat(
        50
    )
    expected = singles.astype(np.float32).astype(specification.numpy_dtype(dtype)).astype(np.float64)
    assert [specification.rounded(x, dtype) for x in singles.astype(np.float32).tolist()] == expected.tolist()


@pytest.mark.parametrize(
    ("arguments", "dtype", "select", "expected"),
    [
        ((0, 2**53 + 1, 2), "int64", -1, 9007199254740993),
        ((0, 2**63 - 1, 4), "int64", None, [0, 3074457345618258602, 6148914691236517204, 9223372036854775807]),
        ((-2147483647, 2147483647, 3), "int32", None, [-2147483647, 0, 2147483647]),
        ((0, 58, 15), "int32", 7, 29),
        ((0, 30, 23), "int64", 11, 15),
        ((-3, 0, 3), "int32", None, [-3, -2, 0]),
        ((0.5, 3.5, 3), "int32", None, [0, 2, 3]),
        ((-1, 1, 99), "float64", 49, 0),
        ((-77, 81, 31), "float32", 15, 2),
        ((-1e308, 1e308, 3), "float64", None, [-1e308, 0, 1e308]),
        ((100, 101, 6), "bfloat16", None, [100, 100, 100.5, 100.5, 101, 101]),
        ((0, 1, 2**32 + 3), "float64", np.s_[-2:], [(2**32 + 1) / (2**32 + 2), 1]),
        ((3, 9, 1), "float32", None, [3]),
        ((3, 9, 0), "int8", None, []),
        ((True, np.array([5], np.int8), np.float16(3)), "uint8", None, [1, 3, 5]),
        ((np.uint64(2**63 - 1), np.int64(-(2**63)), np.array([[2.0]])), "int64", None, [2**63 - 1, -(2**63)]),
    ],
)
def test_inputs_that_frameworks_get_wrong(either, arguments, dtype, select, expected):
    assert either.linspace(*arguments, dtype=dtype, select=select).tolist() == expected


def test_a_long_float16_ramp_rises(client):
    ramp = client.linspace(0, 1, 65521, dtype="float16")
    assert_same(ramp, (np.arange(65521) / 65520).astype(np.float16))


def test_a_stop_that_is_left_out_need_not_fit(client):
    assert client.linspace(0, 256, 256, endpoint=False, dtype="uint8").tolist() == list(range(256))


@pytest.mark.parametrize(
    ("arguments", "dtype", "field"),
    [
        ((0, 300, 3), "int8", "stop"),
        ((-0.5, 3, 3), "uint8", "start"),
        ((0, 2**63, 3), "int64", "stop"),
        ((0, 70000, 3), "float16", "stop"),
        ((0, np.inf, 3), "float32", "stop"),
        ((np.nan, 1, 3), "float32", "start"),
        ((0, 1, -1), "float32", "num"),
        ((0, 1, 2.5), "float32", "num"),
    ],
)
def test_what_has_no_right_answer_is_refused(either, arguments, dtype, field):
    with pytest.raises(InvalidArgument, match=f"^{field}=.*expected"):
        either.linspace(*arguments, dtype=dtype)
