"""The parts of the vector language that have a form for each instruction set, or a shortcut, at their edges."""

import ml_dtypes
import numba
import numpy as np
import pytest

from tensorgen import DType
from tensorgen_server.compiler.floats import float_below, narrow, narrow_below, polynomial
from tensorgen_server.compiler.loops import vector_loop


def apply(function, result_dtype, *arrays):
    """A function on vectors, over arrays."""
    loop = vector_loop(lanes=32)(lambda columns, out: out.store(function(*(column.load() for column in columns))))
    out = np.empty(arrays[0].size, result_dtype)
    numba.njit(lambda columns, out: loop(out.size, columns, out))(arrays, out)
    return out


def near_powers_of_two(bits):
    """Numbers below 2**bits: around each power of two, and random ones of every length."""
    rng = np.random.default_rng(1)
    edges = [2**power + step for power in range(bits + 1) for step in range(-3, 4)]
    drawn = [
        int.from_bytes(rng.bytes(8), "little") >> (64 - length) for length in range(1, bits + 1) for _ in range(50)
    ]
    return [number for number in edges + drawn if 0 <= number < 2**bits]


@pytest.mark.parametrize(("size", "digits"), [(4, 24), (8, 53)])
def test_an_integer_rounds_down(size, digits):
    numbers = [sign * number for number in [*near_powers_of_two(8 * size - 2), 2 ** (8 * size - 2)] for sign in (1, -1)]
    excesses = [max(abs(number).bit_length() - digits, 0) for number in numbers]
    expected = [number >> excess << excess for number, excess in zip(numbers, excesses, strict=True)]
    assert list(map(int, apply(float_below, f"f{size}", np.array(numbers, f"i{size}")))) == expected


@pytest.mark.parametrize(("dtype", "kind"), [(DType.FLOAT16, np.float16), (DType.BFLOAT16, ml_dtypes.bfloat16)])
def test_every_gap_of_a_16_bit_float_rounds_to_nearest_and_down(dtype, kind):
    exact = np.arange(np.array(np.inf, kind).view(np.uint16), dtype=np.uint16).view(kind).astype(np.float32)
    middles = exact[:-1] + np.diff(exact) / 2
    values = np.concatenate([exact, middles, np.nextafter(middles, 0), np.nextafter(middles, np.inf)])
    values = np.concatenate([values, -values])
    nearest = apply(lambda value: narrow(value, dtype), np.uint16, values)
    np.testing.assert_array_equal(nearest, values.astype(kind).view(np.uint16))
    values = values[np.fmod(values, exact[1]) == 0]
    line = np.concatenate([-exact[:0:-1], exact])
    below = apply(lambda value: narrow_below(value, dtype), np.uint16, values).view(kind)
    np.testing.assert_array_equal(below.astype(np.float32), line[np.searchsorted(line, values, "right") - 1])


@pytest.mark.parametrize("size", [4, 8])
def test_division_by_a_reciprocal(size):
    top, numbers = 2 ** (8 * size) - 1, near_powers_of_two(8 * size)
    cases = [
        (min(number, top), divisor)
        for divisor in filter(None, numbers[::5])
        for number in (0, divisor - 1, divisor, top, top - top % divisor, top - top % divisor - 1, top // 3)
    ]
    columns = np.array([(number, divisor, top // divisor) for number, divisor in cases], f"u{size}").T.copy()
    for part in range(2):
        got = apply(
            lambda number, *divisor, part=part: number.divided(*divisor)[part], f"u{size}", *columns.repeat(2, 1)
        )
        assert got[::2].tolist() == [divmod(*case)[part] for case in cases]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("terms", [1, 2, 8, 9, 16, 17, 30])
def test_a_polynomial_rounds_each_step_whether_it_is_unrolled_or_a_loop(dtype, terms):
    rng = np.random.default_rng(terms)
    xs, coefficients = rng.uniform(-1, 1, 1001).astype(dtype), rng.normal(size=terms)
    expected = np.polynomial.polynomial.polyval(xs, coefficients.astype(dtype))
    np.testing.assert_array_equal(apply(lambda x: polynomial(x, coefficients.tolist()), dtype, xs), expected)
