"""SIMD vectors whose operators write LLVM instructions.

Numba widens every integer to 64 bits and leaves vectorising to luck. A `Vector` keeps its NumPy type: integers wrap
at their own width, and floats round once per operator and are never fused unless `fma` says so.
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
    """The LLVM type of one lane."""
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    """The lanes at `picks` among those of two LLVM vectors."""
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
    """Lanes of one type. Python numbers beside a vector take its type; two vectors must have the same."""

    def __init__(self, builder: Any, value: Any, dtype: DTypeLike) -> None:
        self.builder = builder
        self.value = value
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.lanes: int = value.type.count

    @classmethod
    def splat(cls, builder: Any, scalar: Any, dtype: DTypeLike, lanes: int) -> Vector:
        """An LLVM scalar in every lane."""
        empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
        return cls(builder, shuffle(builder, builder.insert_element(empty, scalar, _I32(0)), empty, [0] * lanes), dtype)

    def like(self, other: Operand) -> Vector:
        """An operand as a vector of this type."""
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
    __sub__, __rsub__ = _operator("sub", floating="fsub"), _operator("sub", floating="fsub", swapped=True)
    __truediv__ = _operator("", floating="fdiv")
    __rtruediv__ = _operator("", floating="fdiv", swapped=True)
    __floordiv__, __mod__ = _operator("sdiv", "udiv"), _operator("srem", "urem")
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr", "lshr")
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def __invert__(self) -> Vector:
        return self ^ -1

    def __neg__(self) -> Vector:
        return self._with(self.builder.fneg(self.value)) if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Vector:
        return self._call("fabs")

    def __bool__(self) -> bool:
        raise TypeError("a vector has no value yet: use .pick()")

    def to(self, dtype: DTypeLike) -> Vector:
        """The same numbers in another type, as a C cast gives them."""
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
        """The same bits as another type: in fewer lanes, if it is wider."""
        kind = np.dtype(dtype)
        target = ir.VectorType(llvm_type(kind), self.lanes * self.dtype.itemsize // kind.itemsize)
        return self._with(self.builder.bitcast(self.value, target), dtype)

    def spread(self, model: Vector) -> Vector:
        """For a vector with one number in all lanes: that number in the type and lanes of another."""
        return self.to(model.dtype).permute([0] * model.lanes)

    def pick(self, if_true: Vector, if_false: Operand) -> Vector:
        """For a mask: one of two values, lane by lane."""
        return if_true._with(self.builder.select(self.value, if_true.value, if_true.like(if_false).value))

    def if_any(self) -> AbstractContextManager[object]:
        """For a mask: a block that is passed over unless some lane is set. What it computes leaves it by a store."""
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
        """self * factor + addend, rounded once."""
        return self._call("fma", self.like(factor).value, self.like(addend).value)

    def exact_times_plus(self, factor: Operand, addend: Operand) -> Vector:
        """self * factor + addend, where the product is exact. It is fused if that is quicker, to the same bits."""
        return self._call("fmuladd", self.like(factor).value, self.like(addend).value)

    def sqrt(self) -> Vector:
        return self._call("sqrt")

    def floor(self) -> Vector:
        return self._call("floor")

    def scaled(self, factor: Vector, fraction: Vector | None = None) -> Vector:
        """For uint32 lanes: floor(self * (factor + fraction / 2**32) / 2**32), the same factor in every lane.

        x86 multiplies every second lane into 64 bits, so even and odd lanes are done apart.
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
        """For uint64 lanes: the upper half of the product.

        With shifts in place of `upper_half`, LLVM would recognise this, and do it one lane at a time.
        """
        low = 0xFFFFFFFF
        (a, b), (c, d) = ((factor.upper_half() & low, factor & low) for factor in (self, other))
        cross = a * d + ((b * d) >> 32)
        return a * c + (cross >> 32) + ((b * c + (cross & low)) >> 32)

    def multiply_high_narrow(self, factor: Vector) -> Vector:
        """`multiply_high` by the lower half of `factor`, in half the multiplications."""
        low = 0xFFFFFFFF
        return ((self >> 32) * (factor & low) + (((self & low) * (factor & low)) >> 32)) >> 32

    def divided(self, divisor: Vector, reciprocal: Vector) -> tuple[Vector, Vector]:
        """For unsigned lanes: the quotient and remainder. `reciprocal` is the type's greatest value // `divisor`."""
        quotient = self.scaled(reciprocal) if self.dtype == np.uint32 else self.multiply_high(reciprocal)
        rest = self - quotient * divisor  # the quotient is right, or one short
        return quotient + (rest >= divisor).to(self.dtype), rest.min(rest - divisor)

    def upper_half(self) -> Vector:
        """For uint64 lanes: `self >> 32`, but for the upper half of the result, which means nothing."""
        words = self.view(np.uint32)
        return words.permute([lane ^ 1 for lane in range(words.lanes)]).view(np.uint64)

    def joined(self, upper: Vector) -> Vector:
        """For uint64 lanes: the lower half of each, under the lower half of another's."""
        if not HAS_AVX512:  # which has one instruction for the shuffle below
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
        """The lanes in another order."""
        return self._with(shuffle(self.builder, self.value, self.value, picks))

    def by_instruction(self, name: str, lanes: int, dtype: DTypeLike, *constants: Any) -> Vector:
        """The result of one of LLVM's functions for a processor, which takes just so many lanes at a time."""
        kind, parts = ir.VectorType(llvm_type(np.dtype(dtype)), lanes), []
        for first in range(0, self.lanes, lanes):
            part = self.permute([(first + lane) % self.lanes for lane in range(lanes)])
            parts.append(llvm_call(self.builder, name, kind, part.value, *constants))
        while len(parts) > 1:
            both = list(range(2 * parts[0].type.count))
            parts = [shuffle(self.builder, *pair, both) for pair in zip(parts[::2], parts[1::2], strict=True)]
        return self._with(parts[0], dtype).permute(list(range(self.lanes)))
