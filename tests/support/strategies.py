"""Hypothesis strategies for recipes and selections."""

import math

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from tensorgen import (
    Bernoulli,
    Beta,
    Choice,
    Diagonal,
    DType,
    Exponential,
    Full,
    Gamma,
    Gumbel,
    Laplace,
    Linspace,
    Mixture,
    Normal,
    Poisson,
    Randperm,
    ShardShuffle,
    Uniform,
)
from tensorgen.values.dtypes import FLOATS
from tensorgen.values.recipes import RECIPES

seeds = st.integers(0, 2**64 - 1)
NUMERIC = [dtype for dtype in DType if dtype is not DType.BOOL]
dtypes = st.sampled_from(NUMERIC)
integer_dtypes = dtypes.filter(lambda dtype: not dtype.is_float)
weight_lists = st.lists(
    st.sampled_from([0, 1]) | st.floats(0, 9) | st.floats(0, 1e308), min_size=1, max_size=20
).filter(any)
shapes = st.lists(st.sampled_from([0, 1, 2, 3, 7, 33, 70]), max_size=3).map(tuple) | st.tuples(st.integers(0, 9000))


@st.composite
def schedules(draw, latest):
    first = draw(weight_lists)
    row = st.lists(st.sampled_from([0, 1]) | st.floats(0, 9), min_size=len(first), max_size=len(first)).filter(any)
    return draw(st.dictionaries(st.integers(1, latest + 1), row, max_size=5)) | {0: first}


def numbers(dtype):
    """Anything that the dtype has room for, from subnormal to greatest, as floats and as integers."""
    integers = st.integers(max(dtype.min, -(2**70)), min(dtype.max, 2**70))
    return integers | st.floats(float(dtype.min), math.nextafter(dtype.max, 0)) | st.floats(0, 100)


def values(dtype):
    """The dtype's own finite values."""
    if not dtype.is_float:
        return st.integers(dtype.min, dtype.max)
    patterns = st.binary(min_size=dtype.itemsize, max_size=dtype.itemsize)
    return patterns.map(lambda raw: np.frombuffer(raw, dtype.dtype)[0].item()).filter(math.isfinite) | st.integers(
        -9, 9
    )


@st.composite
def native_recipes(draw):
    dtype, shape, source = draw(dtypes), draw(shapes), {"seed": draw(seeds), "stream": draw(seeds)}
    size, kind = (
        math.prod(shape),
        draw(st.sampled_from(list(RECIPES.values()))),
    )
    if kind in (Exponential, Gumbel, Laplace, Gamma, Beta):
        scale, alpha = draw(st.floats(1e-7, 9)), draw(st.floats(0, 1, exclude_min=True) | st.floats(1, 999))
        arguments = {Exponential: [scale], Gamma: [alpha, scale], Beta: [alpha, scale]}.get(kind, [alpha - 1, scale])
        return kind(shape, *arguments, dtype=draw(st.sampled_from(FLOATS)), **source)
    if kind is Poisson:
        dtype = draw(integer_dtypes)
        return Poisson(shape, draw(st.floats(0, 25) | st.floats(0, min(dtype.max / 5, 1e15))), dtype=dtype, **source)
    if kind is Bernoulli:
        return Bernoulli(shape, draw(st.floats(0, 1)), dtype=draw(st.sampled_from([dtype, "bool"])), **source)
    if kind is Choice:
        weights = draw(weight_lists)
        if draw(st.booleans()):
            return Choice(shape, weights, dtype=draw(integer_dtypes), **source)
        count = min(size, np.count_nonzero(weights))
        return Choice(count, weights, replace=False, dtype=draw(integer_dtypes), **source)
    if kind is Mixture:
        dtype, weights = draw(integer_dtypes), draw(weight_lists | schedules(size))
        greatest = np.max(list(weights.values()), axis=0) if isinstance(weights, dict) else weights
        sizes = [draw(st.integers(int(weight > 0), dtype.max // 20)) for weight in greatest]
        option = draw(st.sampled_from([{}, {}, {"shuffle": False}, {"counts": size <= dtype.max}]))
        return Mixture(size, sizes, weights, dtype=dtype, **option, **source)
    if kind is ShardShuffle:
        dtype = draw(integer_dtypes)
        sizes = draw(st.lists(st.integers(0, min(dtype.max // 20, 400)), min_size=1, max_size=20))
        return ShardShuffle(sizes, draw(st.integers(1, 70)), inverse=draw(st.booleans()), dtype=dtype, **source)
    if kind is Full:
        return Full(shape, draw(numbers(dtype) if dtype.is_float else values(dtype)), dtype=dtype)
    if kind is Linspace:
        return Linspace(draw(numbers(dtype)), draw(numbers(dtype)), size, endpoint=draw(st.booleans()), dtype=dtype)
    if kind is Randperm:
        return Randperm(min(size, dtype.largest_shuffle), inverse=draw(st.booleans()), dtype=dtype, **source)
    if kind is Normal:
        low, high = draw(st.none() | st.floats(-9, 3)), draw(st.none() | st.floats(4, 9))
        mean, std = draw(st.floats(-5, 5)), draw(st.floats(0.1, 9))
        return Normal(shape, mean, std, low=low, high=high, dtype=draw(st.sampled_from(FLOATS)), **source)
    low, high = sorted(draw(st.tuples(values(dtype), values(dtype))))
    step = draw(st.integers(0, 80))
    diag = draw(st.none() | st.builds(Diagonal, st.integers(0, -(-size // (step + 1))), st.just(step), values(dtype)))
    return Uniform(shape, low, high + (not dtype.is_float), diag=diag, dtype=dtype, **source)


def selections(shape):
    basic = basic_indices(shape, allow_newaxis=True).map(lambda key: key if isinstance(key, tuple) else (key,))
    if not shape or not shape[0]:
        return basic
    return basic | st.lists(st.integers(-shape[0], shape[0] - 1), max_size=40).map(lambda at: np.array(at, np.int64))


def assert_same(got, expected):
    """Equal to the bit, and in dtype and shape."""
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(got.view(f"u{got.itemsize}"), expected.view(f"u{got.itemsize}"))
