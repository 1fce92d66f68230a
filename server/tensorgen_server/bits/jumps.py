"""Polynomials over GF(2) that jump a Mersenne Twister far ahead.

The method is that of Haramoto, Matsumoto, Nishimura, Panneton and L'Ecuyer (2008).

A twister's words obey a linear recurrence with a characteristic polynomial p. So the state k words ahead is the xor of
the states i words ahead, for each term x**i of x**k mod p. A polynomial is stored as its bits, lowest first.
"""

from __future__ import annotations

import functools

import numpy as np

from tensorgen_server.compiler.jit import helper, kernel
from tensorgen_server.compiler.types import Integers, LongWords

DEGREE = 19937
_WORDS = DEGREE // 64 + 1
_LOWER_BITS = 31
_SPREAD = (
    (16, 0x0000FFFF0000FFFF),
    (8, 0x00FF00FF00FF00FF),
    (4, 0x0F0F0F0F0F0F0F0F),
    (2, 0x3333333333333333),
    (1, 0x5555555555555555),
)


@functools.cache
def lower_terms(word_bits: int, middle: int, twist: int) -> Integers:
    """Returns the exponents of p's terms below the leading one. There are a few hundred.

    It uses the closed form of p from the Mersenne Twister paper.
    """
    length, polynomial = (DEGREE + _LOWER_BITS) // word_bits, 1
    for bit in range(word_bits):
        less = 1 if bit < _LOWER_BITS else 0
        polynomial = (polynomial << (length - less)) ^ (polynomial << (middle - less)) ^ ((twist >> bit) & 1)
    bits = np.unpackbits(np.frombuffer(polynomial.to_bytes(8 * _WORDS, "little"), np.uint8), bitorder="little")
    return np.flatnonzero(bits[:DEGREE])


@functools.lru_cache(maxsize=128)
def power_of_x(exponent: int, word_bits: int, middle: int, twist: int) -> LongWords:
    """Returns x**exponent mod p."""
    polynomial, terms = np.zeros(2 * _WORDS, np.uint64), lower_terms(word_bits, middle, twist)
    polynomial[0] = 1
    for digit in format(exponent, "b"):
        _square(int(digit), terms, polynomial)
    return polynomial[:_WORDS]


@helper
def _spread(half: np.uint64) -> np.uint64:
    for shift, mask in _SPREAD:
        half = (half | (half << np.uint64(shift))) & np.uint64(mask)
    return half


@kernel
def _square(times_x: int, terms: Integers, polynomial: LongWords) -> None:
    """Squares a polynomial in place, mod p, and multiplies it by x if `times_x` is 1.

    The second term of p lies more than 64 bits below its first, so 64 bits can be reduced at once.
    """
    for at in range(_WORDS - 1, -1, -1):
        word = polynomial[at]
        polynomial[2 * at + 1] = _spread(word >> np.uint64(32)) << np.uint64(times_x)
        polynomial[2 * at] = _spread(word & np.uint64(0xFFFFFFFF)) << np.uint64(times_x)
    for at in range(2 * _WORDS - 1, _WORDS - 2, -1):
        kept = max(DEGREE - 64 * at, 0)
        excess = polynomial[at] >> np.uint64(kept)
        if excess:
            polynomial[at] ^= excess << np.uint64(kept)
            for term in terms:
                place = np.uint64(64 * at + kept - DEGREE + term)
                word, shift = place >> np.uint64(6), place & np.uint64(63)
                polynomial[word] ^= excess << shift
                polynomial[word + np.uint64(1)] ^= excess >> np.uint64(1) >> (np.uint64(63) - shift)
