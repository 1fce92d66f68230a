"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) on vectors."""

from __future__ import annotations

from collections.abc import Sequence

from tensorgen_server.kernels.compiler.vector import Vector
from tensorgen_server.kernels.parameters import PHILOX_INCREMENTS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS

LOW = 0xFFFFFFFF


def philox(counter: Sequence[Vector], key: Sequence[Vector]) -> tuple[Vector, Vector, Vector, Vector]:
    """Four words from four and two. Each is the low half of a uint64 lane, whose upper half means nothing.

    That is the form in which x86 multiplies 32 by 32 bits into 64, so the masks below compile to nothing.
    """
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(PHILOX_ROUNDS):
        p, q = (a & LOW) * PHILOX_MULTIPLIERS[0], (c & LOW) * PHILOX_MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ (b ^ k0), q, (p >> 32) ^ (d ^ k1), p
        k0, k1 = k0 + PHILOX_INCREMENTS[0], k1 + PHILOX_INCREMENTS[1]
    return a, b, c, d
