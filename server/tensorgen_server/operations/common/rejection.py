"""Rejection sampling in which each element has its own random attempts, so that it can be computed independently.

Each pass makes one vectorized attempt for every pending element, and then gathers the rejected ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorgen_server.compiler.jit import helper, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import PHILOX_LANES
from tensorgen_server.compiler.types import Doubles, Integers, LongWords
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.constants import MAX_ATTEMPTS
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE
from tensorgen_server.operations.common.words import block_halves


@vector_loop(lanes=PHILOX_LANES)
def _halves(indices: Column, key: Sequence[Vector], firsts: Column, seconds: Column) -> None:
    counter = indices.load(np.uint64)
    first, second = block_halves(counter, counter >> 32, key)
    firsts.store(first)
    seconds.store(second)


@helper
def _attempt_bits(count: int, indices: Integers, key: Key, number: int, firsts: LongWords, seconds: LongWords) -> None:
    _halves(whole_vectors(count, PHILOX_LANES), indices, (key[0], key[1], key[2] ^ number, key[3]), firsts, seconds)


def with_retries(attempt: Callable[..., None]) -> Callable[..., None]:
    """Returns a helper that writes the value and margin of each element's first accepted attempt.

    `attempt(count, firsts, seconds, rule, values, margins)` is a helper that turns two random 64-bit numbers into a
    value and a margin. A margin above 0 accepts the value. An element with no accepted attempt gets `rule.centre`.
    Every array must have room for a tile.
    """

    @helper
    def draw(count: int, indices: Integers, key: Key, first: int, rule: Any, values: Doubles, margins: Doubles) -> None:
        firsts, seconds = scratch(TILE, np.uint64), scratch(TILE, np.uint64)
        places, retried = scratch(TILE, np.int64), scratch(TILE, np.int64)
        new_values, new_margins = scratch(TILE, np.float64), scratch(TILE, np.float64)
        _attempt_bits(count, indices, key, first, firsts, seconds)
        attempt(count, firsts, seconds, rule, values, margins)
        pending = np.uint64(0)
        for place in range(count):
            places[pending] = place
            pending += np.uint64(not margins[place] > 0)
        for number in range(first + 1, first + MAX_ATTEMPTS):
            count, pending = int(np.int64(pending)), np.uint64(0)
            if not count:
                return
            for at in range(count):
                retried[at] = indices[np.uint64(places[at])]
            _attempt_bits(count, retried, key, number, firsts, seconds)
            attempt(count, firsts, seconds, rule, new_values, new_margins)
            for at in range(count):
                place = places[pending] = places[at]
                values[np.uint64(place)], margins[np.uint64(place)] = new_values[at], new_margins[at]
                pending += np.uint64(not new_margins[at] > 0)
        for place in places[:pending]:
            values[place], margins[place] = rule.centre, 0

    return draw
