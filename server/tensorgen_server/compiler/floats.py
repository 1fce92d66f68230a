"""Float arithmetic on vectors that gives the same bits everywhere: 16-bit rounding, and polynomials."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorgen.values.dtypes import DType
from tensorgen_server.compiler.vector import Operand, Vector

NARROW_FLOATS = DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32
"""The dtypes that are computed in float32."""

_SIGN, _MAGNITUDE = 0x80000000, 0x7FFFFFFF
_HALF_NORMAL = 113 << 23  # 2**-14, the least normal float16, as float32 bits
_HALF_INFINITY = 0x7C00


def working_type(dtype: DType) -> type[np.floating]:
    """The type that a float dtype is computed in."""
    return np.float64 if dtype is DType.FLOAT64 else np.float32


def _drop_bits(bits: Vector, count: int) -> Vector:
    """A shift that rounds to nearest, ties to even."""
    return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count


def narrow(value: Vector, dtype: DType) -> Vector:
    """A float32 or float64 in the form that `dtype` is stored in. 16-bit types are reached by way of float32."""
    value = value.to(working_type(dtype))
    if dtype.itemsize > 2:
        return value
    bits = value.view(np.uint32)
    if dtype is DType.BFLOAT16:
        return _drop_bits(bits, 16).to(np.uint16)
    magnitude = bits & _MAGNITUDE
    # Beside 0.5 a float32's last place is a subnormal float16's, so the addition does the rounding.
    subnormal = (magnitude.view(np.float32) + 0.5).view(np.uint32) - 0x3F000000
    normal = _drop_bits(magnitude - (112 << 23), 13).min(_HALF_INFINITY)
    return ((magnitude < _HALF_NORMAL).pick(subnormal, normal) | ((bits & _SIGN) >> 16)).to(np.uint16)


def rounded(value: Vector, dtype: DType) -> Vector:
    """A float of the dtype's working type, rounded to a value of the dtype that does not overflow it."""
    if dtype.itemsize > 2:
        return value
    bits = value.view(np.uint32)
    if dtype is DType.BFLOAT16:
        return (_drop_bits(bits, 16) << 16).view(np.float32)
    magnitude = bits & _MAGNITUDE
    subnormal = (magnitude.view(np.float32) + 0.5 - 0.5).view(np.uint32)
    return ((magnitude < _HALF_NORMAL).pick(subnormal, _drop_bits(magnitude, 13) << 13) | (bits & _SIGN)).view(
        np.float32
    )


def polynomial(x: Vector, coefficients: Sequence[Operand]) -> Vector:
    """Horner's rule, unfused, on coefficients of rising degree."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
