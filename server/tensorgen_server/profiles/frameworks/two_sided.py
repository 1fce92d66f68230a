"""The linspace of torch and Paddle."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Linspace
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.kernels.arrays import Integers
from tensorgen_server.kernels.compiler.loops import DTYPE_CODES
from tensorgen_server.kernels.frameworks.linspace import two_sided
from tensorgen_server.profiles.cursors.mapped import MappedCursor
from tensorgen_server.profiles.frameworks.casts import cast, span_of, to_float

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
        values = np.empty(indices.size, np.float64)
        two_sided(indices, num, line, DTYPE_CODES[arithmetic], int(fused), values)
        out[:] = values

    return MappedCursor(job, compute)
