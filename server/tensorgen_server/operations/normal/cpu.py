"""Normal values, by a quantile function in the form of Giles (2010): z = x * Q(-log(1 - x**2)), x = 2 Phi(z) - 1.

Each step of Horner's rule depends on the previous one. So each polynomial gets a separate pass over the tile, with many
vectors in flight.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.compiler.floats import (
    HORNER_DOUBLES,
    HORNER_SINGLES,
    NARROW_FLOATS,
    narrow,
    polynomial,
    stored_polynomial,
)
from tensorgen_server.compiler.jit import helper, kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Bytes, Doubles, Integers, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.elementary import fractions, negative_log
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.polynomials import POLYNOMIALS
from tensorgen_server.operations.common.walk import TILE
from tensorgen_server.operations.common.words import WORDS, tile_words
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.normal.plan import Bell

_PIECES_32 = np.array(POLYNOMIALS["float32"]["quantile"], np.float32)
_PIECES_64 = np.array(POLYNOMIALS["float64"]["quantile"], np.float64)


@vector_loop(lanes=HORNER_SINGLES)
def _single_arguments(words: Column, xs: Column, ws: Column) -> None:
    word = words.load(np.int32)
    k = word ^ (word >> 31)
    # `rest` is 1 - x, at full precision.
    x, rest = (part.to(np.float32).exact_times_plus(2.0**-31, 2.0**-32) for part in (k, k ^ 0x7FFFFFFF))
    xs.store(x.view(np.int32) | (word & -(2**31)))
    ws.store(negative_log(rest * (2 - rest)))


@vector_loop(lanes=HORNER_DOUBLES)
def _double_arguments(words: Column, bell: Any, xs: Column, ws: Column) -> None:
    u, rest = fractions(words.load(np.uint64))
    xs.store(bell.centre + u * bell.centre_width)
    product = (bell.below + u * bell.below_width) * (bell.above + rest * bell.above_width)
    ws.store(negative_log(product, bell.shift.to(np.float64)))


def _central_piece(ws: Column, ratios: Column) -> None:
    w = ws.load()
    ratios.store(polynomial(w.exact_times_plus(0.25, -1), POLYNOMIALS[w.dtype.name]["quantile"][0]))


_central_singles = vector_loop(HORNER_SINGLES)(_central_piece)
_central_doubles = vector_loop(HORNER_DOUBLES)(_central_piece)


@vector_loop(lanes=lanes_of(4, 8))
def _outer_piece(ws: Column, start: Vector, scale: Vector, piece: Column, ratios: Column) -> None:
    w = ws.load()
    is_inside = (w >= start) & (w < start * 2)
    with is_inside.if_any():
        terms = len(POLYNOMIALS[w.dtype.name]["quantile"][0])
        ratio = stored_polynomial(w.exact_times_plus(scale.to(w.dtype), -3), piece, terms)
        ratios.store(is_inside.pick(ratio, ratios.load()))


@helper
def _redo_tails(count: int, ws: Array, pieces: Array, ratios: Array) -> None:
    """Recomputes the ratios in the tails.

    The first piece of Q covers w < 8, which is all but 1 in 6,000 draws. Each later piece covers one power of two.
    """
    for piece in range(1, len(pieces)):
        start, is_reached = ws.dtype.type(4 << piece), False
        for at in range(count):
            is_reached |= ws[at] >= start
        if not is_reached:
            return
        _outer_piece(whole_vectors(count, HORNER_DOUBLES), ws, start, 2 / start, pieces[piece], ratios)


@vector_loop(lanes=lanes_of(2, 4), variants=NARROW_FLOATS)
def _scale_singles(dtype: DType, xs: Column, ratios: Column, bell: Any, out: Column) -> None:
    out.store(narrow(xs.load() * ratios.load() * bell.std.to(np.float32) + bell.mean.to(np.float32), dtype))


@vector_loop(lanes=lanes_of(2, 8), variants=FLOATS)
def _scale_doubles(dtype: DType, xs: Column, ratios: Column, bell: Any, out: Column) -> None:
    out.store(narrow((xs.load() * ratios.load() * bell.std + bell.mean).max(bell.least).min(bell.most), dtype))


@helper
def _singles(count: int, words: Words, bell: Bell, dtype: int, out: Bytes) -> None:
    xs, ws, ratios = scratch(TILE, np.float32), scratch(TILE, np.float32), scratch(TILE, np.float32)
    _single_arguments(whole_vectors(count, HORNER_SINGLES), words, xs, ws)
    _central_singles(whole_vectors(count, HORNER_SINGLES), ws, ratios)
    _redo_tails(count, ws, _PIECES_32, ratios)
    _scale_singles(count, dtype, xs, ratios, bell, out)


@helper
def double_factors(count: int, words: Words, bell: Bell, xs: Doubles, ratios: Doubles) -> None:
    """Writes the two factors of each standard value in float64. The arrays must have room for a tile."""
    ws = scratch(TILE, np.float64)
    _double_arguments(whole_vectors(count, HORNER_DOUBLES), words, bell, xs, ws)
    _central_doubles(whole_vectors(count, HORNER_DOUBLES), ws, ratios)
    _redo_tails(count, ws, _PIECES_64, ratios)


@helper
def _doubles(count: int, words: Words, bell: Bell, dtype: int, out: Bytes) -> None:
    xs, ratios = scratch(TILE, np.float64), scratch(TILE, np.float64)
    double_factors(count, words, bell, xs, ratios)
    _scale_doubles(count, dtype, xs, ratios, bell, out)


@kernel
def normal(walk: Integers, position: int, key: Key, bell: Bell, dtype: int, itemsize: int, out: Bytes) -> None:
    words, size = scratch(WORDS, np.uint32), out.size // itemsize
    for done in range(0, size, TILE):
        count, target = min(TILE, size - done), out[done * itemsize :]
        tile = words[tile_words(walk, position + done, count, key, bell.words, words) :]
        if bell.words == 1:
            _singles(count, tile, bell, dtype, target)
        else:
            _doubles(count, tile, bell, dtype, target)


KERNELS = {Bell: CpuKernel(normal, grain=2**17)}
