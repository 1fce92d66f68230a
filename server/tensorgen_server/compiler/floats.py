"""Float arithmetic on vectors that gives the same bits everywhere: 16-bit rounding, and polynomials."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from tensorgen.values.dtypes import DType
from tensorgen_server.compiler.loops import Column
from tensorgen_server.compiler.target import HAS_AVX512, HAS_F16C, lanes_of
from tensorgen_server.compiler.vector import Vector

NARROW_FLOATS = DType.FLOAT16, DType.BFLOAT16, DType.FLOAT32
"""The dtypes that are computed in float32."""

HORNER_REGISTERS = 8
"""The number of vectors that a loop must have in flight to hide the latency of `polynomial`."""
HORNER_SINGLES = lanes_of(HORNER_REGISTERS, 4)
HORNER_DOUBLES = lanes_of(HORNER_REGISTERS, 8)

_MAX_UNROLLED = 16 if HAS_AVX512 else 8  # coefficients; with more, a loop was measured to be faster
_SIGN = 0x80000000
_MAGNITUDE = 0x7FFFFFFF
_HALF_NORMAL = 113 << 23  # 2**-14, the smallest normal float16, as float32 bits
_HALF_INFINITY = 0x7C00
# x86's rounding modes, with exceptions silenced.
_TO_NEAREST = ir.IntType(32)(8)
_DOWNWARDS = ir.IntType(32)(9)


def working_type(dtype: DType) -> type[np.floating]:
    """Returns the type that a float dtype is computed in."""
    return np.float64 if dtype is DType.FLOAT64 else np.float32


def _drop_bits(bits: Vector, count: int) -> Vector:
    """Shifts right by `count` bits, rounding to nearest with ties to even."""
    return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count


def _to_half(value: Vector, mode: ir.Constant) -> Vector:
    if HAS_AVX512:
        unmasked = ir.Constant(ir.VectorType(ir.IntType(16), 16), None), ir.IntType(16)(-1)
        return value.by_instruction("llvm.x86.avx512.mask.vcvtps2ph.512", 16, np.uint16, mode, *unmasked)
    return value.by_instruction("llvm.x86.vcvtps2ph.256", 8, np.uint16, mode)


def float_below(number: Vector) -> Vector:
    """Converts integers to floats of the same width, rounding down. The top two bits of the magnitude must be 0."""
    width, kind = 8 * number.dtype.itemsize, f"f{number.dtype.itemsize}"
    if HAS_AVX512:
        lanes = 512 // width
        name = f"llvm.x86.avx512.sitofp.round.v{lanes}f{width}.v{lanes}i{width}"
        return number.by_instruction(name, lanes, kind, _DOWNWARDS)
    # With the bit below the float's last place cleared, the nearest float is the one below.
    number &= ~((number ^ (number >> (width - 1))) >> (np.finfo(kind).nmant + 1))
    if width == 32:
        return number.to(kind)
    upper = (number >> 32).to(np.int32).to(kind)  # AVX2 cannot convert int64 lanes
    return upper.exact_times_plus(2.0**32, small_to_double(number & 0xFFFFFFFF))


def small_to_double(number: Vector) -> Vector:
    """Converts 64-bit lanes from 0 to 2**52 - 1 to float64."""
    return number.view(np.int64).to(np.float64) if HAS_AVX512 else (number | (0x433 << 52)).view(np.float64) - 2.0**52


def narrow_below(value: Vector, dtype: DType) -> Vector:
    """Converts as `narrow` does, but rounds down.

    The value must be of the working type, and a multiple of the dtype's smallest positive value.
    """
    if dtype.itemsize > 2:
        return value
    bits = value.view(np.uint32)
    negative = (value.view(np.int32) >> 31).view(np.uint32)  # all ones or none
    if dtype is DType.BFLOAT16:
        return ((bits + (negative >> 16)) >> 16).to(np.uint16)
    if HAS_F16C:
        return _to_half(value, _DOWNWARDS)
    return narrow(((bits + (negative & 0x1FFF)) & ~0x1FFF).view(np.float32), dtype)


def narrow(value: Vector, dtype: DType) -> Vector:
    """Converts float32 or float64 to the storage format of `dtype`. For a 16-bit dtype, it rounds to float32 first."""
    value = value.to(working_type(dtype))
    if dtype.itemsize > 2:
        return value
    bits = value.view(np.uint32)
    if dtype is DType.BFLOAT16:
        return _drop_bits(bits, 16).to(np.uint16)
    if HAS_F16C:
        return _to_half(value, _TO_NEAREST)
    magnitude = bits & _MAGNITUDE
    # The ulp of 0.5 in float32 equals that of a subnormal float16, so the addition does the rounding.
    subnormal = (magnitude.view(np.float32) + 0.5).view(np.uint32) - 0x3F000000
    normal = _drop_bits(magnitude - (112 << 23), 13).min(_HALF_INFINITY)
    return ((magnitude < _HALF_NORMAL).pick(subnormal, normal) | ((bits & _SIGN) >> 16)).to(np.uint16)


def rounded(value: Vector, dtype: DType) -> Vector:
    """Rounds to the dtype's precision, but keeps the working type. The value must not overflow the dtype."""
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


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Evaluates a polynomial by Horner's rule, without fused multiply-adds. The lowest degree comes first."""
    if len(coefficients) > _MAX_UNROLLED:
        return stored_polynomial(x, Column.of(coefficients, x), len(coefficients))
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def stored_polynomial(x: Vector, coefficients: Column, count: int) -> Vector:
    """Evaluates `polynomial` with coefficients that are stored in an array."""
    return coefficients.fold(count, lambda total, coefficient: total * x + coefficient)
