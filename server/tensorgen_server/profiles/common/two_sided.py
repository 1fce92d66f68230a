"""The linspace of torch and Paddle: up from the start to the middle, and down from the stop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import FLOATS, DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Linspace
from tensorgen_server.compiler.floats import rounded, working_type
from tensorgen_server.compiler.jit import kernel, unchecked
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.cursors.mapped import MappedCursor
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.profiles.common.casts import cast, span_of, to_float

_FLOAT16_COUNTS = 65520  # from here on, num - 1 rounds to infinity


def two_sided_cursor(
    recipe: Linspace, job: Job, arithmetic: DType, fused: bool, subtract_in_dtype: bool = False
) -> Cursor:
    """Casts the ends to the recipe's dtype, then computes in `arithmetic`."""
    dtype, num = recipe.dtype, recipe.num
    start, stop = cast("start", recipe.start, dtype), cast("stop", recipe.stop, dtype)
    if num <= 1:
        return MappedCursor(job, lambda _, out: out.fill(start))
    if dtype is DType.FLOAT16 and num > _FLOAT16_COUNTS:
        raise InvalidArgument.about("num", num, f"at most {_FLOAT16_COUNTS} in float16 in profile {recipe.profile}")
    first, last = to_float(start, arithmetic), to_float(stop, arithmetic)
    for field, given, end in (("start", start, first), ("stop", stop, last)):
        if end > dtype.max:
            raise InvalidArgument.about(field, given, f"one that stays inside {dtype} when rounded to {arithmetic}")
    if not subtract_in_dtype:
        span = span_of("stop", first, last, arithmetic)
    elif dtype.is_float:
        span = span_of("stop", start, stop, dtype)
    elif dtype.min <= stop - start <= dtype.max:
        span = float(stop - start)
    else:
        raise InvalidArgument.about("stop", stop, f"one whose distance from {start} fits {dtype}")
    line = first, last, to_float(span / to_float(num - 1, arithmetic), arithmetic)

    def compute(indices: Integers, out: Array) -> None:
        values = out if dtype in (DType.FLOAT32, DType.FLOAT64) else np.empty(indices.size, np.float64)
        unchecked(_elements)(indices, num, line, arithmetic.code, int(fused), values.view(np.uint8))
        if values is not out:
            out[:] = values

    return MappedCursor(job, compute)


def _element(dtype: DType, index: Vector, num: Vector, line: Sequence[Vector], fused: Vector) -> Vector:
    start, stop, step = (value.to(working_type(dtype)) for value in line)
    is_rising = index < (num >> 1)
    k = rounded(is_rising.pick(index, num - 1 - index).to(working_type(dtype)), dtype)
    end, step = is_rising.pick(start, stop), is_rising.pick(step, -step)
    return fused.equals(0).pick(rounded(rounded(step * k, dtype) + end, dtype), step.fma(k, end))


@vector_loop(lanes=8, variants=FLOATS)
def _singles(dtype: DType, indices: Column, num: Vector, line: Sequence[Vector], fused: Vector, out: Column) -> None:
    out.store(_element(dtype, indices.load(), num, line, fused).to(np.float32))


@vector_loop(lanes=8, variants=FLOATS)
def _doubles(dtype: DType, indices: Column, num: Vector, line: Sequence[Vector], fused: Vector, out: Column) -> None:
    out.store(_element(dtype, indices.load(), num, line, fused).to(np.float64))


@kernel
def _elements(
    indices: Integers, num: int, line: tuple[float, float, float], arithmetic: int, fused: int, out: Bytes
) -> None:
    """The elements for a (start, stop, step), computed in the dtype `arithmetic`, as float32 or float64."""
    if out.size == 4 * indices.size:
        _singles(indices.size, arithmetic, indices, num, line, fused, out)
    else:
        _doubles(indices.size, arithmetic, indices, num, line, fused, out)
