"""The casts that frameworks apply to their arguments, with the range checks that some of them lack."""

from __future__ import annotations

import math

import numpy as np

from tensorgen.values.arguments import Number
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen_server.operations.common.bounds import check_in_range


def to_float(value: Number, dtype: DType) -> float:
    """Returns the nearest value of the dtype, or an infinity. For a 16-bit dtype, it rounds to float32 first."""
    if dtype.itemsize == 8 or value in (0, 1):
        return float(value)
    if abs(value) <= dtype.max:  # `np.errstate` takes longer than the cast
        return float(dtype.dtype.type(np.float32(float(value))))
    with np.errstate(over="ignore"):
        return float(dtype.dtype.type(np.float32(float(value))))


def cast(field: str, value: Number, dtype: DType) -> Number:
    """Checks the range, and casts as C does: floats round, and integers truncate."""
    if dtype.is_float:
        check_in_range(field, value, dtype)
        return to_float(value, dtype)
    check_in_range(field, int(value), dtype)
    return int(value)


def span_of(field: str, low: Number, high: Number, dtype: DType) -> float:
    """Returns `high - low`, rounded to a float dtype. Raises InvalidArgument if that overflows."""
    span = to_float(float(high) - float(low), dtype)
    if math.isinf(span):
        raise InvalidArgument.about(field, high, f"one whose distance from {low} fits {dtype}")
    return span


def working_dtype(dtype: DType) -> DType:
    """Returns the dtype that a float dtype is computed in."""
    return dtype if dtype is DType.FLOAT64 else DType.FLOAT32
