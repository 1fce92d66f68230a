"""The profiles of NumPy's `default_rng`, which uses NumPy's own PCG64, and of `RandomState`."""

from __future__ import annotations

import math

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import INTEGERS, DType
from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.profiles import Profile
from tensorgen.values.recipes import Linspace, Normal, Randperm, Uniform
from tensorgen_server.bits.pcg import Pcg
from tensorgen_server.bits.twisters import SpareTwister
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.types import Integers
from tensorgen_server.cursors.mapped import MappedCursor
from tensorgen_server.cursors.sequential import sequential_cursor
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.choice import NO_REPLACEMENT
from tensorgen_server.operations.common.bounds import check_in_range, check_ordered
from tensorgen_server.operations.linspace import NO_ENDPOINT
from tensorgen_server.operations.normal.plan import check_no_overflow
from tensorgen_server.profiles.common.casts import span_of
from tensorgen_server.profiles.declaration import ALL_INTEGERS, Framework, Operation
from tensorgen_server.profiles.numpy import kernels, sources
from tensorgen_server.profiles.numpy.choice import choice_cursor
from tensorgen_server.profiles.numpy.distributions import distribution_cursor
from tensorgen_server.profiles.numpy.permutation import permutation_cursor


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    pcg, low, high = Pcg(recipe.seed, job.state), float(recipe.low), float(recipe.high)
    if not recipe.dtype.is_float:
        return sequential_cursor(job, sources.BoundedIntegers(recipe.low, recipe.high, recipe.dtype, pcg))
    check_ordered(low, high)
    if recipe.dtype is DType.FLOAT32 and (low, high) != (0, 1):
        field, value = ("low", low) if low else ("high", high)
        raise Unsupported.about(field, value, "0 to 1 for float32 in profile numpy; float64 takes any bounds")
    return sequential_cursor(job, sources.PcgFloats(pcg, recipe.dtype, low, span_of("high", low, high, DType.FLOAT64)))


def _legacy_uniform(recipe: Uniform, job: Job) -> Cursor:
    twister, low, high = SpareTwister.of(recipe.seed, job.state), float(recipe.low), float(recipe.high)
    if not recipe.dtype.is_float:
        return sequential_cursor(job, sources.BoundedIntegers(recipe.low, recipe.high, recipe.dtype, twister))
    return sequential_cursor(job, sources.LegacyFloats(twister, low, span_of("high", low, high, recipe.dtype)))


def _normal(recipe: Normal, job: Job) -> Cursor:
    check_no_overflow(recipe.mean, recipe.std, None, None, recipe.dtype)
    if recipe.profile is Profile.NUMPY_LEGACY:
        return sequential_cursor(job, sources.Polar(recipe, SpareTwister.of(recipe.seed, job.state)))
    return sequential_cursor(job, sources.Ziggurat(recipe, Pcg(recipe.seed, job.state)))


def _randperm(recipe: Randperm, job: Job) -> Cursor:
    return permutation_cursor(recipe.n, recipe, job)


def _linspace(recipe: Linspace, job: Job) -> Cursor:
    dtype, start, stop = recipe.dtype, float(recipe.start), float(recipe.stop)
    span = span_of("stop", start, stop, DType.FLOAT64)
    steps = recipe.num - 1 if recipe.endpoint else recipe.num
    # NumPy multiplies by the step, unless that underflows.
    divisor, factor = (1.0, span / steps) if steps > 0 and span / steps else (float(max(steps, 1)), span)
    end_point = steps if steps > 0 and recipe.endpoint else -1

    def values(indices: Integers) -> Array:
        line = np.empty(indices.size)
        unchecked(kernels.linspace)(indices, end_point, (start, stop, divisor, factor), line)
        return line if dtype.is_float else np.floor(line)

    ends = values(np.array([0, max(recipe.num - 1, 0)], np.int64)).tolist()
    for field, given, end in zip(("start", "stop"), (recipe.start, recipe.stop), ends, strict=True):
        if math.isinf(end):
            raise InvalidArgument.about(field, given, f"one whose elements fit {dtype}")
        check_in_range(field, end, dtype)
    return MappedCursor(job, lambda indices, out: np.copyto(out, values(indices), "unsafe"))


_LINSPACE = Operation(_linspace, (DType.FLOAT16, DType.FLOAT32, DType.FLOAT64, *INTEGERS), (NO_ENDPOINT,))
_CHOICE = Operation(choice_cursor, (DType.INT64,), (NO_REPLACEMENT,))
_DISTRIBUTIONS = {
    **dict.fromkeys(
        ("exponential", "gumbel", "laplace", "gamma", "beta"), Operation(distribution_cursor, (DType.FLOAT64,))
    ),
    "poisson": Operation(distribution_cursor, (DType.INT64,)),
}


NUMPY = Framework(
    version="numpy 2.4.6",
    operations={
        "linspace": _LINSPACE,
        "uniform": Operation(_uniform, (DType.FLOAT32, DType.FLOAT64, *ALL_INTEGERS)),
        "randperm": Operation(_randperm, (DType.INT64,)),
        "normal": Operation(_normal, (DType.FLOAT32, DType.FLOAT64)),
        "choice": _CHOICE,
        **_DISTRIBUTIONS,
        **dict.fromkeys(("exponential", "gamma"), Operation(distribution_cursor, (DType.FLOAT32, DType.FLOAT64))),
    },
    quirks="The default dtype is float64. float32 uniform is `random(dtype=float32)`, and supports only the bounds 0 "
    "and 1. A uniform float can equal `high`. Linspace is computed in float64, and rounded down for integer dtypes.",
)

NUMPY_LEGACY = Framework(
    version="numpy 2.4.6",
    operations={
        "linspace": _LINSPACE,
        "uniform": Operation(_legacy_uniform, (DType.FLOAT64, *ALL_INTEGERS)),
        "randperm": Operation(_randperm, (DType.INT64,)),
        "normal": Operation(_normal, (DType.FLOAT64,)),
        "choice": _CHOICE,
        **_DISTRIBUTIONS,
    },
    quirks="The default dtype is float64. Seeds must be below `2**32`. A uniform float can equal `high`, and reversed "
    "float bounds are accepted.",
)
