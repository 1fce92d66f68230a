"""The Box-Muller transform, with a logarithm and sine of our own so that every replica gives the same bits."""

from __future__ import annotations

import math

import numpy as np

from tensorgen_server.compiler.floats import polynomial
from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Doubles
from tensorgen_server.operations.normal.logarithm import negative_log

# Taylor series in the square of an angle of at most pi/4.
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(9)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(9)]


@vector_loop(lanes=16)
def _box_muller(radial: Column, turns: Column) -> None:
    radius, turn = (2 * negative_log(radial.load())).max(0).sqrt(), turns.load()
    quarter = (turn * 4 + 0.5).to(np.int32)
    angle = (turn - quarter.to(np.float64) * 0.25) * math.tau
    cosine, sine = polynomial(angle * angle, _COSINE), angle * polynomial(angle * angle, _SINE)
    is_even, is_upper = (quarter & 1).equals(0), (quarter & 2).equals(0)
    radius = is_upper.pick(radius, -radius)
    radial.store(radius * is_even.pick(cosine, -sine))
    turns.store(radius * is_even.pick(sine, cosine))


@kernel
def box_muller(radial: Doubles, turns: Doubles) -> None:
    """Replaces u in (0, 1] and v in [0, 1] with r cos(2 pi v) and r sin(2 pi v), where r = sqrt(-2 log u)."""
    _box_muller(radial.size, radial, turns)
