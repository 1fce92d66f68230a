"""Normal values, by a quantile function in the form of Giles (2010): z = x * Q(-log(1 - x**2)), x = 2 Phi(z) - 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.compiler.floats import NARROW_FLOATS, narrow, polynomial
from tensorgen_server.compiler.jit import kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE
from tensorgen_server.operations.common.words import WORDS, tile_words
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.normal.logarithm import layout_of, negative_log
from tensorgen_server.operations.normal.plan import Bell
from tensorgen_server.operations.normal.polynomials import POLYNOMIALS

_PIECES_32 = np.array(POLYNOMIALS["float32"]["quantile"], np.float32).ravel()
_PIECES_64 = np.array(POLYNOMIALS["float64"]["quantile"], np.float64).ravel()


def _quantile_ratio(w: Vector, table: Column) -> Vector:
    """Q(w). Its first piece covers w < 8, which is all but 1 in 6,000 draws; each later one covers a power of two."""
    pieces = POLYNOMIALS[w.dtype.name]["quantile"]
    integer, fraction_bits = layout_of(w)

    def tail() -> Vector:
        bits, one = w.view(integer), w.like(1).view(integer)
        piece = (((bits - one) >> fraction_bits) - 2).max(0).min(len(pieces) - 1)
        y = ((bits & ((1 << fraction_bits) - 1)) | one).view(w.dtype) * 2 - 3
        return polynomial(y, [table.gather(piece * len(pieces[0]) + term) for term in range(len(pieces[0]))])

    return (w >= 8).pick_rarely(tail, polynomial(w * 0.25 - 1, pieces[0]))


@vector_loop(lanes=32)
def _standard_singles(words: Column, table: Column, out: Column) -> None:
    word = words.load(np.int32)
    k = word ^ (word >> 31)
    x = (k.to(np.float32) + 0.5) * 2.0**-31
    rest = ((0x7FFFFFFF - k).to(np.float32) + 0.5) * 2.0**-31  # 1 - x, with all its digits
    z = x * _quantile_ratio(negative_log(rest * (2 - rest)), table)
    out.store(z.view(np.int32) | (word & -(2**31)))


def _fraction(bits: Vector) -> Vector:
    """(bits + 1/2) / 2**64."""
    upper, lower = ((half | (0x433 << 52)).view(np.float64) - 2.0**52 for half in (bits >> 32, bits & 0xFFFFFFFF))
    return upper * 2.0**-32 + (lower + 0.5) * 2.0**-64


@vector_loop(lanes=16)
def _standard_doubles(words: Column, bell: Any, table: Column, out: Column) -> None:
    bits = words.load(np.uint64)
    u = _fraction(bits)
    product = (bell.below + u * bell.below_width) * (bell.above + _fraction(~bits) * bell.above_width)
    w = negative_log(product, bell.shift.to(np.int32))
    out.store((bell.centre + u * bell.centre_width) * _quantile_ratio(w, table))


@vector_loop(lanes=16, variants=NARROW_FLOATS)
def _scale_singles(dtype: DType, standard: Column, bell: Any, out: Column) -> None:
    out.store(narrow(standard.load(np.float32) * bell.std.to(np.float32) + bell.mean.to(np.float32), dtype))


@vector_loop(lanes=8, variants=FLOATS)
def _scale_doubles(dtype: DType, standard: Column, bell: Any, out: Column) -> None:
    out.store(narrow((standard.load() * bell.std + bell.mean).max(bell.least).min(bell.most), dtype))


@kernel
def normal(walk: Integers, position: int, key: Key, bell: Bell, dtype: int, itemsize: int, out: Bytes) -> None:
    words, standard, size = scratch(WORDS, np.uint32), scratch(TILE, np.float64), out.size // itemsize
    for done in range(0, size, TILE):
        count, target = min(TILE, size - done), out[done * itemsize :]
        tile = words[tile_words(walk, position + done, count, key, bell.words, words) :]
        padded = whole_vectors(count, 32)  # the scratch arrays have room
        if bell.words == 1:
            _standard_singles(padded, tile, _PIECES_32, standard)
            _scale_singles(count, dtype, standard, bell, target)
        else:
            _standard_doubles(padded, tile, bell, _PIECES_64, standard)
            _scale_doubles(count, dtype, standard, bell, target)


KERNELS = {Bell: CpuKernel(normal, grain=2**17)}
