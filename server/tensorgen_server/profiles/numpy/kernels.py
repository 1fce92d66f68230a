"""NumPy's ways from random words to uniform floats and to a shuffle's partners."""

from __future__ import annotations

from collections.abc import Sequence

from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Doubles, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.profiles.common.uniform import Bounds, fraction_of


@vector_loop(lanes=8)
def _legacy_uniform(words: Column, bounds: Sequence[Vector], out: Column) -> None:
    upper, lower = words.load_fields(2)
    out.store(fraction_of(upper >> 5, lower >> 6, 26) * bounds[1] + bounds[0])


@kernel
def legacy_uniform(words: Words, bounds: Bounds, _: int, count: int, out: Bytes) -> None:
    """float64, from two words each."""
    _legacy_uniform(count, words, bounds, out)


@vector_loop(lanes=8)
def _stretch(values: Column, start: Vector, span: Vector) -> None:
    values.store(values.load() * span + start)


@kernel
def stretch(values: Doubles, start: float, span: float) -> None:
    """From [0, 1) to other bounds, in place and unfused."""
    _stretch(values.size, values, start, span)


@kernel
def partners(words: Words, position: int, _: int, out: Words) -> int:
    """Downwards from n-1: masked words, with those beyond the position rejected."""
    mask, found = 0xFFFFFFFF, 0
    for word in words:
        while position - found <= (mask >> 1):
            mask >>= 1
        out[found] = word & mask
        found += (word & mask) <= position - found
    return found
