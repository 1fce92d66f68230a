"""The distributions that JAX makes from one uniform float for each element."""

from __future__ import annotations

import math

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.profiles import CONVENTIONS
from tensorgen.values.recipes import Bernoulli, Exponential, Gumbel, Normal, RandomRecipe
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.types import Integers
from tensorgen_server.cursors.mapped import MappedCursor
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.bounds import check_spread
from tensorgen_server.operations.normal import TRUNCATION
from tensorgen_server.operations.normal.plan import check_no_overflow
from tensorgen_server.profiles.common.casts import cast, span_of, to_float
from tensorgen_server.profiles.common.uniform import UNIT_BOUNDS, Bounds
from tensorgen_server.profiles.jax import kernels
from tensorgen_server.profiles.jax.kernels import Functions, Key, Transform

_REACH = 17
"""An upper bound on the exponential and Gumbel values that 23 random bits can give."""


def key_of(recipe: RandomRecipe) -> Key:
    """Returns the same as `JaxKey(seed).data`, without checking the seed again."""
    upper, lower = divmod(recipe.seed_bits, 2**32)
    return upper if recipe.dtype.itemsize == 8 or recipe.profile is CONVENTIONS[recipe.profile].keyed else 0, lower


def bounds_of(low: float, high: float, dtype: DType) -> Bounds:
    """Returns the bounds of a uniform float, rounded to the dtype."""
    low, high = cast("low", low, dtype), cast("high", high, dtype)
    return low, span_of("high", low, high, dtype), low, high


def _smallest_normal(dtype: DType) -> float:
    return math.ldexp(1, dtype.tiny_exponent + dtype.precision - 1)


def _flushed(value: float) -> float:
    """Flushes a subnormal float32 to zero, as JAX does."""
    return math.copysign(0.0, value) if abs(value) < _smallest_normal(DType.FLOAT32) else value


def _cursor(recipe: RandomRecipe, job: Job, bounds: Bounds, rule: Transform) -> Cursor:
    key, dtype = key_of(recipe), recipe.dtype
    rule = rule._replace(scale=to_float(rule.scale, dtype), loc=to_float(rule.loc, dtype) or -0.0)

    def compute(indices: Integers, out: Array) -> None:
        unchecked(kernels.transformed)(indices, key, bounds, rule, dtype.code, dtype.itemsize, out.view(np.uint8))

    return MappedCursor(job, compute)


def bernoulli(recipe: Bernoulli, job: Job) -> Cursor:
    """Returns a cursor on `jax.random.bernoulli`, with a float32 `p`."""
    key, p = key_of(recipe), np.float32(_flushed(to_float(recipe.p, DType.FLOAT32)))

    def compute(indices: Integers, out: Array) -> None:
        fractions = np.empty(out.size, np.float32)
        unchecked(kernels.uniform)(indices, key, UNIT_BOUNDS, DType.FLOAT32.code, fractions.view(np.uint8))
        np.less(fractions, p, out=out)

    return MappedCursor(job, compute)


def exponential(functions: Functions, recipe: Exponential, job: Job) -> Cursor:
    """Returns a cursor on `jax.random.exponential`, times the scale."""
    check_spread(0, recipe.scale, _REACH, recipe.dtype)
    return _cursor(recipe, job, UNIT_BOUNDS, Transform(functions.exponential, recipe.scale, 0))


def gumbel(functions: Functions, recipe: Gumbel, job: Job) -> Cursor:
    """Returns a cursor on `jax.random.gumbel` in its default mode, times the scale, plus `loc`."""
    check_spread(recipe.loc, recipe.scale, _REACH, recipe.dtype)
    bounds = bounds_of(_smallest_normal(recipe.dtype), 1, recipe.dtype)
    return _cursor(recipe, job, bounds, Transform(functions.negative_log, recipe.scale, recipe.loc, repeats=2))


def normal(functions: Functions, recipe: Normal, job: Job) -> Cursor:
    """Returns a cursor on `jax.random.normal` or `truncated_normal`, times the std, plus the mean."""
    dtype = recipe.dtype
    check_no_overflow(recipe.mean, recipe.std, None, None, dtype)
    rule = Transform(functions.erf_inverse, recipe.std, recipe.mean, factor=to_float(math.sqrt(2), dtype))
    if not TRUNCATION.asked_by(recipe):
        return _cursor(recipe, job, bounds_of(2.0**-dtype.precision - 1, 1, dtype), rule)
    if not recipe.std:
        raise InvalidArgument.about("std", 0, f"more than 0 beside low or high in profile {recipe.profile}")
    given = -math.inf if recipe.low is None else recipe.low, math.inf if recipe.high is None else recipe.high
    scores = np.array([to_float((bound - recipe.mean) / recipe.std, dtype) for bound in given], dtype.dtype)
    inside = np.nextafter(scores, np.array([math.inf, -math.inf], dtype.dtype)).tolist()
    least, most = map(_flushed, inside)
    if inside[0] >= inside[1]:
        raise InvalidArgument.about(
            "high", recipe.high, f"one that leaves two values of {dtype} strictly between the bounds"
        )
    # XLA turns the division by sqrt(2) into a multiplication. For bfloat16 it does so in float32.
    reciprocal = to_float(1 / rule.factor, DType.FLOAT32 if dtype is DType.BFLOAT16 else dtype)
    ends = np.array([to_float(score * reciprocal, dtype) for score in scores.tolist()])
    kernels.erf(ends)
    return _cursor(recipe, job, bounds_of(ends[0], ends[1], dtype), rule._replace(least=least, most=most))
