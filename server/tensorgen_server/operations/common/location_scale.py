"""The kernel for distributions whose element is a function of its own random bits, scaled and shifted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.compiler.floats import HORNER_DOUBLES, HORNER_SINGLES, NARROW_FLOATS, narrow
from tensorgen_server.compiler.jit import helper, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Bytes, Doubles, Integers
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.constants import LocationScale
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE
from tensorgen_server.operations.common.words import WORDS, tile_words


def _store(dtype: DType, standard: Column, line: Any, out: Column) -> None:
    z = standard.load()
    loc, scale, least = (number.to(z.dtype) for number in line)
    out.store(narrow((z * scale + loc).max(least), dtype))


_store_singles = vector_loop(lanes_of(2, 4), NARROW_FLOATS)(_store)
_store_doubles = vector_loop(lanes_of(2, 8), FLOATS)(_store)


@helper
def store_doubles(count: int, dtype: int, standard: Doubles, line: tuple[float, float, float], out: Bytes) -> None:
    """Applies `line`, which is (loc, scale, least), to float64 values, and writes them in any float dtype."""
    _store_doubles(count, dtype, standard, line, out)


def filler(standard: Callable[[Vector], Vector]) -> Callable[..., None]:
    """Returns the body of a kernel. `standard` maps uint32 lanes to float32, and uint64 lanes to float64."""

    @vector_loop(lanes=HORNER_SINGLES)
    def singles(words: Column, values: Column) -> None:
        values.store(standard(words.load()))

    @vector_loop(lanes=HORNER_DOUBLES)
    def doubles(words: Column, values: Column) -> None:
        values.store(standard(words.load(np.uint64)))

    @helper
    def fill(
        walk: Integers, position: int, key: Key, line: LocationScale, dtype: int, itemsize: int, out: Bytes
    ) -> None:
        words, values = scratch(WORDS, np.uint32), scratch(TILE, np.float64)
        size, numbers = out.size // itemsize, (line.loc, line.scale, line.least)
        for done in range(0, size, TILE):
            count, target = min(TILE, size - done), out[done * itemsize :]
            tile = words[tile_words(walk, position + done, count, key, 2 if itemsize == 8 else 1, words) :]
            if itemsize == 8:
                doubles(whole_vectors(count, HORNER_DOUBLES), tile, values)
                store_doubles(count, dtype, values, numbers, target)
            else:
                singles(whole_vectors(count, HORNER_SINGLES), tile, values)
                _store_singles(count, dtype, values.view(np.float32), numbers, target)

    return fill
