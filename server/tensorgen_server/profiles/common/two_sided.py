"""The linspace of torch and Paddle. The first half counts up from the start, and the second down from the stop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Linspace
from tensorgen_server.compiler.floats import rounded, working_type
from tensorgen_server.compiler.jit import kernel, scratch, unchecked
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.cursors.mapped import WalkingCursor
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.walk import TILE, tile_indices
from tensorgen_server.profiles.common.casts import cast, span_of, to_float

_FLOAT16_COUNTS = 65520  # from here on, num - 1 rounds to infinity

_VARIANTS = [
    (arithmetic, stored, index)
    for arithmetic, stored in (
        (DType.FLOAT16, np.float32),
        (DType.BFLOAT16, np.float32),
        (DType.FLOAT32, np.float32),
        (DType.FLOAT64, np.float32),
        (DType.FLOAT64, np.float64),
    )
    for index in (np.int32, np.int64)  # AVX2 converts only int32 lanes to floats
]
"""The kernel's variants: (arithmetic dtype, output type, index type)."""


def two_sided_cursor(
    recipe: Linspace, job: Job, arithmetic: DType, fused: bool, subtract_in_dtype: bool = False
) -> Cursor:
    """Returns a cursor that casts the endpoints to the recipe's dtype, and then computes in `arithmetic`."""
    dtype, num = recipe.dtype, recipe.num
    start, stop = cast("start", recipe.start, dtype), cast("stop", recipe.stop, dtype)
    if num <= 1:
        return WalkingCursor(job, lambda walk, position, out: out.fill(start))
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

    stored = np.float32 if dtype is DType.FLOAT32 else working_type(arithmetic)
    variant = _VARIANTS.index((arithmetic, stored, np.int32 if num < 2**31 else np.int64))
    elements = unchecked(_elements)

    def compute(walk: Integers, position: int, out: Array) -> None:
        values = out if dtype in (DType.FLOAT32, DType.FLOAT64) else np.empty(out.size, stored)
        elements(walk, position, num, line, variant, int(fused), values.itemsize, values.view(np.uint8))
        if values is not out:
            out[:] = values

    return WalkingCursor(job, compute)


@vector_loop(lanes=lanes_of(1, 4), variants=range(len(_VARIANTS)))
def _line(variant: int, indices: Column, num: Vector, line: Sequence[Vector], fused: Vector, out: Column) -> None:
    dtype, stored, index_type = _VARIANTS[variant]
    start, stop, step = (value.to(working_type(dtype)) for value in line)
    index, num = indices.load().to(index_type), num.to(index_type)
    is_rising = index < (num >> 1)
    k = rounded(is_rising.pick(index, num - 1 - index).to(working_type(dtype)), dtype)
    end, step = is_rising.pick(start, stop), is_rising.pick(step, -step)
    out.store(fused.equals(0).pick(rounded(rounded(step * k, dtype) + end, dtype), step.fma(k, end)).to(stored))


@kernel
def _elements(
    walk: Integers,
    position: int,
    num: int,
    line: tuple[float, float, float],
    variant: int,
    fused: int,
    itemsize: int,
    out: Bytes,
) -> None:
    """Writes the elements of `line`, which is (start, stop, step)."""
    indices, size = scratch(TILE, np.int64), out.size // itemsize
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        tile_indices(walk, position + done, count, indices)
        _line(count, variant, indices, num, line, fused, out[done * itemsize :])
