"""NumPy's default_rng, through its own PCG64, and its RandomState."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import INTEGERS, DType
from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.recipes import Linspace, Randperm, Uniform
from tensorgen_server.bits.pcg import Pcg
from tensorgen_server.bits.twisters import Twister
from tensorgen_server.compiler.types import Integers
from tensorgen_server.cursors.mapped import MappedCursor
from tensorgen_server.cursors.sequential import Source, sequential_cursor
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.bounds import check_in_range, check_ordered
from tensorgen_server.operations.linspace import NO_ENDPOINT
from tensorgen_server.profiles.common.casts import span_of
from tensorgen_server.profiles.common.fisher_yates import Rule, shuffle_cursor
from tensorgen_server.profiles.common.twister import TwisterSource
from tensorgen_server.profiles.common.uniform import converter
from tensorgen_server.profiles.declaration import Framework, Operation
from tensorgen_server.profiles.numpy import kernels


class _PcgSource(Source):
    draws_per_skip = 0

    def __init__(self, pcg: Pcg, dtype: DType, low: float, span: float) -> None:
        self._pcg, self._dtype, self._low, self._span = pcg, dtype, low, span

    def produce(self, out: Array) -> None:
        self._pcg.generator.random(out=out, dtype=out.dtype)
        if (self._low, self._span) != (0, 1):
            kernels.stretch(out, self._low, self._span)

    def skip(self, count: int) -> None:
        (self._pcg.jump if self._dtype is DType.FLOAT64 else self._pcg.jump_halves)(count)

    def state(self) -> bytes:
        return self._pcg.state()


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    low, high = float(recipe.low), float(recipe.high)
    check_ordered(low, high)
    if recipe.dtype is DType.FLOAT32 and (low, high) != (0, 1):
        field, value = ("low", low) if low else ("high", high)
        raise Unsupported.about(field, value, "0 to 1 for float32 in profile numpy; float64 takes any bounds")
    span = span_of("high", low, high, DType.FLOAT64)
    return sequential_cursor(job, _PcgSource(Pcg(recipe.seed, job.state), recipe.dtype, low, span))


def _legacy_uniform(recipe: Uniform, job: Job) -> Cursor:
    low, high = float(recipe.low), float(recipe.high)
    convert = converter(
        kernels.legacy_uniform, (low, span_of("high", low, high, recipe.dtype), low, high), recipe.dtype
    )
    return sequential_cursor(job, TwisterSource(Twister.mt32(recipe.seed, job.state), 2, convert))


def _permutation(engine: Callable[[int, bytes | None], Pcg | Twister], recipe: Randperm, job: Job) -> Cursor:
    words = engine(recipe.seed, job.state)
    return shuffle_cursor(job, Rule(range(recipe.n - 1, 0, -1), kernels.partners), words.draw, words.state)


def _linspace(recipe: Linspace, job: Job) -> Cursor:
    dtype, start, stop = recipe.dtype, float(recipe.start), float(recipe.stop)
    span, steps = span_of("stop", start, stop, DType.FLOAT64), recipe.num - recipe.endpoint

    def values(indices: Integers) -> Array:
        counts = indices.astype(np.float64)
        if steps <= 0:
            line = counts * span + start
        else:
            with np.errstate(over="ignore"):  # only at the end point, which is replaced
                line = (counts * (span / steps) if span / steps else counts / float(steps) * span) + start
            line[indices == (steps if recipe.endpoint else -1)] = stop
        return line if dtype.is_float else np.floor(line)

    ends = values(np.array([0, max(recipe.num - 1, 0)])).tolist()
    for field, given, end in zip(("start", "stop"), (recipe.start, recipe.stop), ends, strict=True):
        if math.isinf(end):
            raise InvalidArgument.about(field, given, f"one whose elements fit {dtype}")
        check_in_range(field, end, dtype)
    return MappedCursor(job, lambda indices, out: np.copyto(out, values(indices), "unsafe"))


_LINSPACE = Operation(_linspace, (DType.FLOAT16, DType.FLOAT32, DType.FLOAT64, *INTEGERS), (NO_ENDPOINT,))

NUMPY = Framework(
    version="numpy 2.4.6",
    operations={
        "linspace": _LINSPACE,
        "uniform": Operation(_uniform, (DType.FLOAT32, DType.FLOAT64)),
        "randperm": Operation(functools.partial(_permutation, Pcg), (DType.INT64,)),
    },
    quirks="The default dtype is float64. float32 is `random(dtype=float32)`, on 0..1 only. `high` can appear. "
    "Linspace is computed in float64, and integers take its floor.",
)

NUMPY_LEGACY = Framework(
    version="numpy 2.4.6",
    operations={
        "linspace": _LINSPACE,
        "uniform": Operation(_legacy_uniform, (DType.FLOAT64,)),
        "randperm": Operation(functools.partial(_permutation, Twister.mt32), (DType.INT64,)),
    },
    quirks="The default dtype is float64. Seeds are below 2**32. `high` can appear, and reversed bounds are accepted.",
)
