"""The element types."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import numpy as np

from tensorgen.values.errors import InvalidArgument, one_of
from tensorgen.values.locks import cached_property


class _Row(NamedTuple):
    code: int
    itemsize: int
    exponent_bits: int = 0
    """The width of a float's exponent. It is 0 for an integer type."""
    is_signed: bool = True
    unused_bits: int = 0


_ROWS = {
    "float16": _Row(code=1, itemsize=2, exponent_bits=5),
    "bfloat16": _Row(code=2, itemsize=2, exponent_bits=8),
    "float32": _Row(code=3, itemsize=4, exponent_bits=8),
    "float64": _Row(code=4, itemsize=8, exponent_bits=11),
    "int8": _Row(code=5, itemsize=1),
    "uint8": _Row(code=6, itemsize=1, is_signed=False),
    "int16": _Row(code=7, itemsize=2),
    "int32": _Row(code=8, itemsize=4),
    "int64": _Row(code=9, itemsize=8),
    "bool": _Row(code=10, itemsize=1, is_signed=False, unused_bits=7),
    "uint16": _Row(code=11, itemsize=2, is_signed=False),
    "uint32": _Row(code=12, itemsize=4, is_signed=False),
}


# Adding a member enables nothing by itself: each operation and profile lists the dtypes that it supports.
class DType(str, enum.Enum):
    """Names an element type.

    The members are `FLOAT16`, `BFLOAT16`, `FLOAT32`, `FLOAT64`, `INT8`, `UINT8`, `INT16`, `UINT16`, `INT32`, `UINT32`,
    `INT64` and `BOOL`.

    A member is a string. Every `dtype=` argument also takes the plain name, a short name such as `"bf16"`, or a
    NumPy, JAX or torch dtype.

    Attributes:
        code: The type's number in the gRPC contract and in kernels. It never changes.
        itemsize: The size of an element in bytes.
        is_float: Whether it is a floating-point type.
        precision: The number of significant bits, including a float's hidden bit.
        tiny_exponent: The smallest positive value is 2 to this power.
        min: The lowest finite value, exactly.
        max: The highest finite value, exactly.

    Example:
        >>> tensorgen.DType.FLOAT16.max
        65504
        >>> client.linspace(0, 100, 3, dtype=tensorgen.DType.UINT8)
        array([  0,  50, 100], dtype=uint8)
    """

    code: int
    itemsize: int
    is_float: bool
    precision: int
    tiny_exponent: int
    min: int
    max: int

    def __new__(cls, name: str) -> DType:
        member, row = str.__new__(cls, name), _ROWS[name]
        member._value_ = name
        member.code, member.itemsize, member.is_float = row.code, row.itemsize, row.exponent_bits > 0
        if member.is_float:
            bias = 2 ** (row.exponent_bits - 1) - 1
            member.precision = 8 * row.itemsize - row.exponent_bits
            member.tiny_exponent = 2 - bias - member.precision
            member.max = (2**member.precision - 1) << (bias + 1 - member.precision)
            member.min = -member.max
        else:
            member.precision, member.tiny_exponent = 8 * row.itemsize - row.is_signed - row.unused_bits, 0
            member.max = 2**member.precision - 1
            member.min = -member.max - 1 if row.is_signed else 0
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
    BOOL = "bool"
    UINT16 = "uint16"
    UINT32 = "uint32"

    def __str__(self) -> str:
        return str.__str__(self)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of results. For bfloat16 it is `ml_dtypes.bfloat16`."""
        if self is not DType.BFLOAT16:
            return np.dtype(str(self))
        import ml_dtypes  # imported on first use, since that can take a second

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16

    @cached_property
    def largest_shuffle(self) -> int:
        """The largest `n` for which the type holds every integer from 0 to `n - 1` exactly."""
        return (1 << self.precision) + self.is_float


FLOATS = DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32, DType.FLOAT64
INTEGERS = DType.INT8, DType.UINT8, DType.INT16, DType.INT32, DType.INT64
"""Neither group ever grows, so a kernel that lists a group was written for each of its members."""

_BY_NAME = {dtype.value: dtype for dtype in DType} | {
    "bf16": DType.BFLOAT16,
    **dict.fromkeys(("fp16", "f16", "half"), DType.FLOAT16),
    **dict.fromkeys(("fp32", "f32"), DType.FLOAT32),
    **dict.fromkeys(("fp64", "f64", "double"), DType.FLOAT64),
}


def as_dtype(value: object, field: str = "dtype") -> DType:
    """Returns the dtype for a name, a short name such as bf16, a NumPy, JAX or torch dtype, or a scalar type."""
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
        raise InvalidArgument.about(field, value, one_of(DType))
    return _BY_NAME[name]
