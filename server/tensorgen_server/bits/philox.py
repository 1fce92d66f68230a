"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tensorgen_server.compiler.vector import Vector

_W = TypeVar("_W", Vector, int)

LOW = 0xFFFFFFFF
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
INCREMENTS = 0x9E3779B9, 0xBB67AE85
ROUNDS = 10


def _upper_half(product: _W) -> _W:
    return product >> 32 if isinstance(product, int) else product.upper_half()


def philox(counter: Sequence[_W], key: Sequence[_W]) -> tuple[_W, _W, _W, _W]:
    """Returns the four output words for a counter of four words and a key of two.

    Each word is the low 32 bits of a uint64 lane or an integer, and its other bits are undefined. x86 multiplies 32 by
    32 bits into 64 in that form, so the masks below compile to nothing.
    """
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(ROUNDS):
        p, q = (a & LOW) * MULTIPLIERS[0], (c & LOW) * MULTIPLIERS[1]
        a, b, c, d = _upper_half(q) ^ (b ^ k0), q, _upper_half(p) ^ (d ^ k1), p
        k0, k1 = k0 + INCREMENTS[0], k1 + INCREMENTS[1]
    return a, b, c, d
