"""The kernels that turn random words into CPython's swap partners and normal values."""

from __future__ import annotations

import math

import numpy as np

from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.types import Doubles, Words


@kernel
def partners(words: Words, position: int, _: int, out: Words) -> int:
    """Writes the swap partners from `position` down. Returns how many it found.

    A partner is the top `(position + 1).bit_length()` bits of a word. One that is above its position is rejected.
    """
    shift, here = 0, position
    for word in words:
        if not here:
            break
        while (here + 1) << shift < 2**31:
            shift += 1
        out[np.uint64(position - here)] = word >> shift
        here -= (word >> shift) <= here
    return position - here


@kernel
def gauss_pairs(fractions: Doubles, out: Doubles) -> int:
    """Writes two values for each pair of fractions, and returns how many. Like CPython, it uses the C maths library."""
    for at in range(0, fractions.size, 2):
        angle, radius = fractions[at] * math.tau, math.sqrt(-2.0 * math.log(1.0 - fractions[at + 1]))
        out[at], out[at + 1] = math.cos(angle) * radius, math.sin(angle) * radius
    return fractions.size
