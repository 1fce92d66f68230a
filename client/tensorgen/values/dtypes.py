"""The element types."""

from __future__ import annotations

import enum
import functools
from typing import Any

import numpy as np

from tensorgen.values.errors import InvalidArgument, one_of

_FLOAT_BITS = {"float16": (5, 11), "bfloat16": (8, 8), "float32": (8, 24), "float64": (11, 53)}
"""Exponent bits and significant bits."""


class DType(str, enum.Enum):
    """An element type, with the facts about it that checks and kernels need."""

    itemsize: int
    is_float: bool
    precision: int
    """Significant bits, a float's hidden one included."""
    tiny_exponent: int
    """The least positive value is 2 to this power."""
    min: int
    max: int
    """The greatest finite value, exactly."""

    def __new__(cls, name: str) -> DType:
        member = str.__new__(cls, name)
        member._value_ = name
        member.is_float = name in _FLOAT_BITS
        if member.is_float:
            exponent_bits, member.precision = _FLOAT_BITS[name]
            member.itemsize, bias = (exponent_bits + member.precision) // 8, 2 ** (exponent_bits - 1) - 1
            member.tiny_exponent = 2 - bias - member.precision
            member.max = (2**member.precision - 1) << (bias + 1 - member.precision)
            member.min = -member.max
        else:
            member.itemsize = np.dtype(name).itemsize
            member.min, member.max = int(np.iinfo(name).min), int(np.iinfo(name).max)
            member.precision, member.tiny_exponent = member.max.bit_length(), 0
        return member

    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    INT8 = "int8"
    UINT8 = "uint8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"

    def __str__(self) -> str:
        return str.__str__(self)

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of results."""
        if self is not DType.BFLOAT16:
            return np.dtype(str(self))
        import ml_dtypes  # only now, since it can take a second to load

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16

    @property
    def largest_shuffle(self) -> int:
        """The greatest n for which all of 0..n-1 are exact."""
        return (1 << self.precision) + self.is_float


FLOATS = tuple(dtype for dtype in DType if dtype.is_float)

_BY_NAME = {dtype.value: dtype for dtype in DType}


def as_dtype(value: object) -> DType:
    """Reads a name in any case, a NumPy, JAX or torch dtype, or a scalar type."""
    if isinstance(value, DType):
        return value
    if isinstance(value, str) or type(value).__module__.startswith(("torch", "paddle")):
        name = str(value).strip().lower().rpartition(".")[2]
    else:
        try:
            dtype = np.dtype(value)  # type: ignore[call-overload]
            name = dtype.name if dtype.isnative else ""
        except (TypeError, ValueError):
            name = ""
    if name not in _BY_NAME:
        raise InvalidArgument.about("dtype", value, one_of(DType))
    return _BY_NAME[name]
