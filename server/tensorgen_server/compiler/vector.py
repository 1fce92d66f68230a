"""SIMD vectors whose operators emit LLVM instructions.

Numba widens every integer to 64 bits, and its auto-vectorization is unreliable. A `Vector` keeps its NumPy type.
Integers wrap at their own width. Floats round once per operator, and are fused only by an explicit `fma`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from tensorgen_server.compiler.internals import llvm_call
from tensorgen_server.compiler.target import HAS_AVX512

Operand: TypeAlias = "Vector | int | float"

_I32 = ir.IntType(32)


def llvm_type(dtype: np.dtype[Any]) -> Any:
    """Returns the LLVM type of one lane."""
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    """Returns the lanes at the indices `picks` in the concatenation of two LLVM vectors."""
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_I32, len(picks)), picks))


def _operator(signed: str, unsigned: str = "", floating: str = "", swapped: bool = False) -> Callable[..., Vector]:
    def apply(self: Vector, other: Operand) -> Vector:
        operands = self.value, self.like(other).value
        name = {"f": floating, "u": unsigned or signed}.get(self.dtype.kind, signed)
        return self._with(getattr(self.builder, name)(*(operands[::-1] if swapped else operands)))

    return apply


def _comparison(symbol: str) -> Callable[..., Vector]:
    def apply(self: Vector, other: Operand) -> Vector:
        name = {"f": "fcmp_ordered", "u": "icmp_unsigned"}.get(self.dtype.kind, "icmp_signed")
        return self._with(getattr(self.builder, name)(symbol, self.value, self.like(other).value), np.bool_)

    return apply


class Vector:
    """A vector of lanes of one type.

    A Python operand takes the vector's type, and two vectors must have the same one.
    """

    def __init__(self, builder: Any, value: Any, dtype: DTypeLike) -> None:
        self.builder = builder
        self.value = value
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.lanes: int = value.type.count

    @classmethod
    def splat(cls, builder: Any, scalar: Any, dtype: DTypeLike, lanes: int) -> Vector:
        """Returns a vector with an LLVM scalar in every lane."""
        empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
        return cls(builder, shuffle(builder, builder.insert_element(empty, scalar, _I32(0)), empty, [0] * lanes), dtype)

    def like(self, other: Operand) -> Vector:
        """Returns an operand as a vector of this type."""
        if not isinstance(other, Vector):
            number = float(other) if self.dtype.kind == "f" else int(other)
            return Vector.splat(self.builder, llvm_type(self.dtype)(number), self.dtype, self.lanes)
        if other.dtype != self.dtype:
            raise TypeError(f"{self.dtype} beside {other.dtype}: convert one with .to() or .view()")
        return other

    def _with(self, value: Any, dtype: DTypeLike | None = None) -> Vector:
        return Vector(self.builder, value, self.dtype if dtype is None else dtype)

    __add__ = __radd__ = _operator("add", floating="fadd")
    __mul__ = __rmul__ = _operator("mul", floating="fmul")
    __sub__ = _operator("sub", floating="fsub")
    __rsub__ = _operator("sub", floating="fsub", swapped=True)
    __truediv__ = _operator("", floating="fdiv")
    __rtruediv__ = _operator("", floating="fdiv", swapped=True)
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("ashr", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")

    def __invert__(self) -> Vector:
        return self ^ -1

    def __neg__(self) -> Vector:
        return self._with(self.builder.fneg(self.value)) if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Vector:
        return self._call("fabs")

    def __bool__(self) -> bool:
        raise TypeError("a vector has no value yet: use .pick()")

    def to(self, dtype: DTypeLike) -> Vector:
        """Converts the values to another type, as a C cast does."""
        target = np.dtype(dtype)
        wider, signed = target.itemsize >= self.dtype.itemsize, self.dtype.kind == "i"
        name = {
            (True, True): "fpext" if wider else "fptrunc",
            (True, False): "fptosi" if target.kind == "i" else "fptoui",
            (False, True): "sitofp" if signed else "uitofp",
            (False, False): "trunc" if not wider else "sext" if signed else "zext",
        }[self.dtype.kind == "f", target.kind == "f"]
        return self._with(getattr(self.builder, name)(self.value, ir.VectorType(llvm_type(target), self.lanes)), target)

    def view(self, dtype: DTypeLike) -> Vector:
        """Reinterprets the bits as another type. A wider type gives fewer lanes."""
        kind = np.dtype(dtype)
        target = ir.VectorType(llvm_type(kind), self.lanes * self.dtype.itemsize // kind.itemsize)
        return self._with(self.builder.bitcast(self.value, target), dtype)

    def spread(self, model: Vector) -> Vector:
        """Converts a vector with the same value in every lane to the type and the number of lanes of `model`."""
        return self.to(model.dtype).permute([0] * model.lanes)

    def pick(self, if_true: Vector, if_false: Operand) -> Vector:
        """Selects `if_true` in the lanes where this mask is set, and `if_false` in the others."""
        return if_true._with(self.builder.select(self.value, if_true.value, if_true.like(if_false).value))

    def if_any(self) -> AbstractContextManager[object]:
        """Returns a block that runs only if some lane of this mask is set. Results must leave it through a store."""
        bits = self.builder.bitcast(self.value, ir.IntType(self.lanes))
        block: AbstractContextManager[object] = self.builder.if_then(
            self.builder.icmp_unsigned("!=", bits, bits.type(0))
        )
        return block

    def min(self, other: Operand) -> Vector:
        return (self < other).pick(self, other)

    def max(self, other: Operand) -> Vector:
        return (self > other).pick(self, other)

    def fma(self, factor: Operand, addend: Operand) -> Vector:
        """Returns `self * factor + addend`, rounded once."""
        return self._call("fma", self.like(factor).value, self.like(addend).value)

    def exact_times_plus(self, factor: Operand, addend: Operand) -> Vector:
        """Returns `self * factor + addend` for an exact product. LLVM may fuse it, which gives the same bits."""
        return self._call("fmuladd", self.like(factor).value, self.like(addend).value)

    def sqrt(self) -> Vector:
        return self._call("sqrt")

    def floor(self) -> Vector:
        return self._call("floor")

    def scaled(self, factor: Vector, fraction: Vector | None = None) -> Vector:
        """Returns floor(self * (factor + fraction / 2**32) / 2**32), for uint32 lanes.

        The factor must be the same in every lane. x86 multiplies every second lane into 64 bits, so even and odd lanes
        are computed separately.
        """
        pairs, low = self.view(np.uint64), 0xFFFFFFFF
        halves = []
        for half in (pairs & low, pairs >> 32):
            product = half * (factor.view(np.uint64) & low)
            if fraction is not None:
                product += (half * (fraction.view(np.uint64) & low)) >> 32
            halves.append(product.view(np.uint32).value)
        picks = [(lane | 1) + lane % 2 * self.lanes for lane in range(self.lanes)]
        return self._with(shuffle(self.builder, halves[0], halves[1], picks))

    def multiply_high(self, other: Vector) -> Vector:
        """Returns the upper half of the 128-bit product of uint64 lanes.

        It uses `upper_half` instead of shifts. Otherwise LLVM would recognize the pattern, and compute it one lane at a
        time.
        """
        low = 0xFFFFFFFF
        (a, b), (c, d) = ((factor.upper_half() & low, factor & low) for factor in (self, other))
        cross = a * d + ((b * d) >> 32)
        return a * c + (cross >> 32) + ((b * c + (cross & low)) >> 32)

    def multiply_high_narrow(self, factor: Vector) -> Vector:
        """Returns `multiply_high` by the lower half of `factor`, with half as many multiplications."""
        low = 0xFFFFFFFF
        return ((self >> 32) * (factor & low) + (((self & low) * (factor & low)) >> 32)) >> 32

    def divided(self, divisor: Vector, reciprocal: Vector) -> tuple[Vector, Vector]:
        """Returns the quotient and remainder of unsigned lanes. `reciprocal` is the type's maximum // `divisor`."""
        quotient = self.scaled(reciprocal) if self.dtype == np.uint32 else self.multiply_high(reciprocal)
        rest = self - quotient * divisor  # the quotient is exact, or 1 too small
        return quotient + (rest >= divisor).to(self.dtype), rest.min(rest - divisor)

    def upper_half(self) -> Vector:
        """Returns `self >> 32` for uint64 lanes, except that the upper half of each result is undefined."""
        words = self.view(np.uint32)
        return words.permute([lane ^ 1 for lane in range(words.lanes)]).view(np.uint64)

    def joined(self, upper: Vector) -> Vector:
        """Returns uint64 lanes with the lower half of `self` below the lower half of `upper`."""
        if not HAS_AVX512:  # only AVX-512 does the shuffle below in one instruction
            return (self & 0xFFFFFFFF) | (upper << 32)
        words, lanes = self.view(np.uint32), 2 * self.lanes
        picks = [lane // 2 * 2 + lane % 2 * lanes for lane in range(lanes)]
        return words._with(shuffle(self.builder, words.value, upper.view(np.uint32).value, picks)).view(np.uint64)

    def rotate_left(self, bits: int) -> Vector:
        return (self << bits) | (self >> (8 * self.dtype.itemsize - bits))

    def _call(self, name: str, *more: Any) -> Vector:
        full_name = f"llvm.{name}.v{self.lanes}f{8 * self.dtype.itemsize}"
        return self._with(llvm_call(self.builder, full_name, self.value.type, self.value, *more))

    def permute(self, picks: list[int]) -> Vector:
        """Returns the lanes at the indices `picks`."""
        return self._with(shuffle(self.builder, self.value, self.value, picks))

    def by_instruction(self, name: str, lanes: int, dtype: DTypeLike, *constants: Any) -> Vector:
        """Applies a target-specific LLVM intrinsic that takes exactly `lanes` lanes at a time."""
        kind, parts = ir.VectorType(llvm_type(np.dtype(dtype)), lanes), []
        for first in range(0, self.lanes, lanes):
            part = self.permute([(first + lane) % self.lanes for lane in range(lanes)])
            parts.append(llvm_call(self.builder, name, kind, part.value, *constants))
        while len(parts) > 1:
            both = list(range(2 * parts[0].type.count))
            parts = [shuffle(self.builder, *pair, both) for pair in zip(parts[::2], parts[1::2], strict=True)]
        return self._with(parts[0], dtype).permute(list(range(self.lanes)))
