"""Turns a function on vectors into a loop that kernels can call.

In a long dependency chain, such as Philox or Horner's rule, a loop hides latency by keeping several registers of lanes
in flight. The best number differs between AVX2 and AVX-512, and between an idle core and a shared one. So time any
change on each of those.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from tensorgen.values.dtypes import DType
from tensorgen_server.compiler import internals
from tensorgen_server.compiler.internals import intrinsic, types
from tensorgen_server.compiler.vector import Operand, Vector, llvm_type, shuffle

_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


class Column:
    """The part of an array that one step of a loop sees. Each element may have several fields."""

    def __init__(self, builder: Any, data: Any, dtype: np.dtype[Any], lanes: int, at: Any, partial: Any) -> None:
        self._builder = builder
        self._data = data
        self._dtype = dtype
        self._lanes = lanes
        self._at = at
        self._partial = partial  # how many lanes are inside the array, or None if all are

    @classmethod
    def of(cls, numbers: Sequence[float], model: Vector) -> Column:
        """Returns a column of compile-time constants, with the type and the number of lanes of `model`."""
        table = ir.Constant(ir.ArrayType(llvm_type(model.dtype), len(numbers)), list(map(float, numbers)))
        data = model.builder.gep(internals.global_constant(model.builder, "table", table), [_I64(0), _I64(0)])
        return cls(model.builder, data, model.dtype, model.lanes, _I64(0), None)

    def ramp(self, start: Vector, rise: Operand = 1) -> Vector:
        """Returns `start + rise * index`, for each lane's index in the array. It costs one vector addition per step."""
        builder, rise = self._builder, start.like(rise)
        lanes = Vector(builder, ir.Constant(rise.value.type, list(range(self._lanes))), start.dtype)
        risen = builder.mul(
            builder.trunc(self._at, rise.value.type.element), builder.extract_element(rise.value, _I32(0))
        )
        return (start + lanes * rise) + Vector.splat(builder, risen, start.dtype, self._lanes)

    def load(self, dtype: DTypeLike | None = None) -> Vector:
        """Returns this step's elements, optionally reading the array as another type."""
        return self.load_fields(1, dtype)[0]

    def load_fields(self, fields: int, dtype: DTypeLike | None = None, run: int = 1) -> list[Vector]:
        """Returns this step's elements, as one vector for each field. The fields are interleaved in runs of `run`."""
        kind = self._dtype if dtype is None else np.dtype(dtype)
        address, copy = self._locate(kind, fields)
        if copy is not None:
            internals.copy_memory(self._builder, copy, address, self._partial, fields * kind.itemsize)
        whole = Vector(self._builder, self._builder.load(copy or address, align=1), kind)
        return [
            whole.permute([at for at in range(whole.lanes) if at // run % fields == field]) for field in range(fields)
        ]

    def store(self, *fields: Vector, run: int = 1) -> None:
        """Writes this step's elements, in the vectors' own type, from one field or two."""
        lanes, kind = self._lanes, fields[0].dtype
        order = sorted(range(lanes * len(fields)), key=lambda at: at % lanes // run)
        address, copy = self._locate(kind, len(fields))
        self._builder.store(shuffle(self._builder, fields[0].value, fields[-1].value, order), copy or address, align=1)
        if copy is not None:
            internals.copy_memory(self._builder, address, copy, self._partial, len(fields) * kind.itemsize)

    def item(self, index: int) -> Vector:
        """Returns one element of the array, broadcast to every lane."""
        return self._item(_I64(index))

    def _item(self, index: Any) -> Vector:
        scalar = self._builder.load(self._builder.gep(self._data, [index]))
        return Vector.splat(self._builder, scalar, self._dtype, self._lanes)

    def fold(self, count: int, step: Callable[[Vector, Vector], Vector]) -> Vector:
        """Combines the first `count` elements, two or more, from the last to the first: `total = step(total, item)`.

        This compiles to a real loop. If it were unrolled, LLVM would finish each register's chain before starting the
        next, and each would stall. So the count passes through empty inline assembly, which hides it from the
        optimizer.
        """
        builder = self._builder
        total, start, body = self.item(count - 1), builder.block, builder.append_basic_block("fold")
        hidden = builder.asm(ir.FunctionType(_I64, [_I64]), "", "=r,0", [_I64(count - 1)], side_effect=False)
        builder.branch(body)
        builder.position_at_end(body)
        left, so_far = builder.phi(_I64), builder.phi(total.value.type)
        at = builder.sub(left, _I64(1))
        result = step(Vector(builder, so_far, self._dtype), self._item(at))
        for variable, first, following in ((left, hidden, at), (so_far, total.value, result.value)):
            variable.add_incoming(first, start)
            variable.add_incoming(following, builder.block)
        after = builder.append_basic_block("folded")
        builder.cbranch(builder.icmp_signed(">", at, _I64(0)), body, after)
        builder.position_at_end(after)
        return result

    def gather(self, indices: Vector) -> Vector:
        """Returns the element at each lane's index. Lanes past the loop's end must hold valid indices too."""
        builder = self._builder
        value = ir.Constant(ir.VectorType(llvm_type(self._dtype), self._lanes), ir.Undefined)
        for lane in map(_I32, range(self._lanes)):
            address = builder.gep(self._data, [builder.extract_element(indices.value, lane)])
            value = builder.insert_element(value, builder.load(address), lane)
        return Vector(builder, value, self._dtype)

    def _locate(self, kind: np.dtype[Any], fields: int) -> tuple[Any, Any]:
        """Returns this step's address, and for a partial step also a zeroed buffer of full length."""
        builder, whole = self._builder, ir.VectorType(llvm_type(kind), self._lanes * fields)
        offset = builder.mul(self._at, _I64(fields * kind.itemsize))
        address = builder.bitcast(
            builder.gep(builder.bitcast(self._data, internals.BYTE_POINTER), [offset]), whole.as_pointer()
        )
        return address, None if self._partial is None else internals.zeroed(builder, whole)


def _wrap(context: Any, builder: Any, kind: Any, value: Any, lanes: int, at: Any, partial: Any) -> Any:
    if isinstance(kind, types.Array):
        data = internals.data_of(context, builder, kind, value)
        return Column(builder, data, internals.numpy_dtype(kind.dtype), lanes, at, partial)
    if isinstance(kind, types.BaseTuple):
        pairs = zip(kind, internals.members_of(builder, value), strict=True)
        members = [_wrap(context, builder, member, item, lanes, at, partial) for member, item in pairs]
        return kind.instance_class(*members) if isinstance(kind, types.BaseNamedTuple) else members
    return Vector.splat(builder, value, internals.numpy_dtype(kind), lanes)


def _emit_loop(context: Any, builder: Any, lanes: int, count: Any, step: Callable[..., None], arguments: Any) -> None:
    rest = builder.urem(count, _I64(lanes))
    whole = builder.sub(count, rest)
    with internals.counting(builder, _I64(0), whole, _I64(lanes)) as (at, _):
        step(*(_wrap(context, builder, kind, value, lanes, at, None) for kind, value in arguments))
    with builder.if_then(builder.icmp_unsigned("!=", rest, _I64(0))):
        step(*(_wrap(context, builder, kind, value, lanes, whole, rest) for kind, value in arguments))


def vector_loop(lanes: int, variants: Iterable[Any] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Makes `step(*arguments)` callable from a kernel as `step(count, *arguments)`, over `count` elements.

    The step receives arrays as `Column`s, numbers as `Vector`s, and tuples member by member. It runs only at compile
    time, so its Python loops unroll and its Python conditions cost nothing.

    With `variants` (dtypes, or small integers), one loop is compiled for each. The call's second argument picks one,
    and the step receives it as its first. An unknown variant raises, because the output would otherwise be left
    unwritten.
    """
    cases = {variant.code if isinstance(variant, DType) else variant: variant for variant in variants}

    def decorate(step: Callable[..., None]) -> Callable[..., None]:
        def definition(_: Any, count: Any, *given: Any) -> Any:
            kinds = [types.unliteral(kind) for kind in given]

            def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
                arguments = list(zip(kinds, internals.members_of(builder, values[1]), strict=True))
                if not cases:
                    _emit_loop(context, builder, lanes, values[0], step, arguments)
                    return
                (_, chosen), *rest = arguments
                unknown, after = builder.append_basic_block("unknown"), builder.append_basic_block("after")
                switch = builder.switch(chosen, unknown)
                for code, variant in cases.items():
                    builder.position_at_end(builder.append_basic_block("variant"))
                    switch.add_case(chosen.type(code), builder.block)
                    _emit_loop(context, builder, lanes, values[0], functools.partial(step, variant), rest)
                    builder.branch(after)
                builder.position_at_end(unknown)
                internals.emit_raise(context, builder, f"the loop {step.__name__} has no such variant")
                builder.position_at_end(after)

            return types.void(types.int64, types.StarArgTuple.from_types(kinds)), emit

        definition.__name__ = step.__name__
        return intrinsic(definition)

    return decorate
