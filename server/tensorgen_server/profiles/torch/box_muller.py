"""The Box-Muller transform. It has its own logarithm and sine, so that every replica gives the same bits."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen_server.compiler.floats import HORNER_DOUBLES, narrow, polynomial
from tensorgen_server.compiler.jit import helper, kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Doubles, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.elementary import negative_log
from tensorgen_server.profiles.torch.kernels import long_fraction

GROUP = 16
"""The size of a group on the CPU. Fraction i of a group pairs with fraction i + 8."""

_HALF_GROUP = GROUP // 2
_PAIRS = 512

# Taylor series in the square of an angle of at most pi/4.
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(9)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(9)]


@vector_loop(lanes=HORNER_DOUBLES)
def _squared_radii(radial: Column) -> None:
    radial.store((2 * negative_log(radial.load())).max(0))


@vector_loop(lanes=HORNER_DOUBLES // 2)  # half the lanes, because two polynomials run in parallel
def _turned(radial: Column, turns: Column) -> None:
    turn = turns.load()
    quarter = turn.exact_times_plus(4, 0.5).to(np.int32)
    angle = quarter.to(np.float64).exact_times_plus(-0.25, turn) * math.tau
    cosine, sine = polynomial(angle * angle, _COSINE), angle * polynomial(angle * angle, _SINE)
    is_even, is_upper, radius = (quarter & 1).equals(0), (quarter & 2).equals(0), radial.load().sqrt()
    radius = is_upper.pick(radius, -radius)
    radial.store(radius * is_even.pick(cosine, -sine))
    turns.store(radius * is_even.pick(sine, cosine))


@helper
def _box_muller(count: int, radial: Doubles, turns: Doubles) -> None:
    """Replaces u in (0, 1] and v in [0, 1] with r cos(2 pi v) and r sin(2 pi v), where r = sqrt(-2 log u).

    The arrays must have room for complete vectors.
    """
    radial[count : whole_vectors(count, HORNER_DOUBLES)] = turns[count : whole_vectors(count, HORNER_DOUBLES)] = 1
    _squared_radii(whole_vectors(count, HORNER_DOUBLES), radial)
    _turned(whole_vectors(count, HORNER_DOUBLES), radial, turns)


def _scaled(dtype: DType, standard: Column, bell: Sequence[Vector]) -> Vector:
    """Scales in float64 and then rounds to the dtype, as torch does."""
    mean, std = bell
    return narrow(standard.load() * std + mean, dtype)


def _pair_fraction(pair: Vector) -> Vector:
    """Returns torch's float64 on [0, 1), from two words in a uint64 lane. The first word is the lower half."""
    return long_fraction(pair.to(np.uint32), (pair >> 32).to(np.uint32))


@vector_loop(lanes=16, variants=(1, 2))
def _group_fractions(words_each: int, words: Column, radial: Column, turns: Column) -> None:
    u, v = (
        (bits & 0xFFFFFF).to(np.float64) * 2.0**-24 if words_each == 1 else _pair_fraction(bits)
        for bits in words.load_fields(2, np.int32 if words_each == 1 else np.uint64, run=_HALF_GROUP)
    )
    radial.store(1 - u)
    turns.store(v)


@vector_loop(lanes=16, variants=FLOATS)
def _store_groups(dtype: DType, cosines: Column, sines: Column, bell: Sequence[Vector], out: Column) -> None:
    out.store(_scaled(dtype, cosines, bell), _scaled(dtype, sines, bell), run=_HALF_GROUP)


@kernel
def groups(words: Words, bell: tuple[float, float], dtype: int, itemsize: int, out: Bytes) -> None:
    """Writes complete groups of torch's CPU normal values. `bell` is (mean, std)."""
    radial, turns = scratch(_PAIRS, np.float64), scratch(_PAIRS, np.float64)
    pairs, words_each = out.size // itemsize // 2, 2 if itemsize == 8 else 1
    for done in range(0, pairs, _PAIRS):
        count = min(_PAIRS, pairs - done)
        _group_fractions(count, words_each, words[2 * done * words_each :], radial, turns)
        _box_muller(count, radial, turns)
        _store_groups(count, dtype, radial, turns, bell, out[2 * done * itemsize :])


@vector_loop(lanes=8)
def _lone_fractions(words: Column, radial: Column, turns: Column) -> None:
    v, u = map(_pair_fraction, words.load_fields(2, np.uint64))
    radial.store(1 - u)
    turns.store(v)


@kernel
def lone_pair(words: Words) -> tuple[float, float]:
    """Returns the two standard values that torch makes from four words on the CPU, for a tensor under one group."""
    radial, turns = scratch(HORNER_DOUBLES, np.float64), scratch(HORNER_DOUBLES, np.float64)
    _lone_fractions(1, words, radial, turns)
    _box_muller(words.size // 4, radial, turns)
    return radial[0], turns[0]


@vector_loop(lanes=16)
def _card_fractions(words: Column, radial: Column, turns: Column) -> None:
    for word, fractions in zip(words.load_fields(2), (radial, turns), strict=True):
        fractions.store(word.to(np.float32).exact_times_plus(2.0**-32, 2.0**-33).to(np.float64))


@vector_loop(lanes=16)
def _store_singles(standard: Column, bell: Sequence[Vector], out: Column) -> None:
    out.store(_scaled(DType.FLOAT32, standard, bell))


@kernel
def card_pairs(words: Words, bell: tuple[float, float], firsts: Bytes, seconds: Bytes) -> None:
    """Writes the two float32 values that a GPU makes from each pair of words. `bell` is (mean, std)."""
    radial, turns, pairs = scratch(_PAIRS, np.float64), scratch(_PAIRS, np.float64), words.size // 2
    for done in range(0, pairs, _PAIRS):
        count = min(_PAIRS, pairs - done)
        _card_fractions(count, words[2 * done :], radial, turns)
        _box_muller(count, radial, turns)
        _store_singles(count, turns, bell, firsts[4 * done :])
        _store_singles(count, radial, bell, seconds[4 * done :])
