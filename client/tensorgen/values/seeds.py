"""Reads a seed as its profile's framework would."""

from __future__ import annotations

import numbers
import secrets
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorgen.values.arguments import Array, ScalarLike, as_number, as_uint64, as_whole, is_sequence
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.jax_keys import JaxKey, key_of
from tensorgen.values.profiles import CONVENTIONS, Profile

Seed: TypeAlias = int | tuple[int, ...]
"""An unsigned 64-bit integer, or the 32-bit words of a longer seed, lowest first."""

SeedLike: TypeAlias = ScalarLike | Sequence[ScalarLike] | Array | JaxKey
"""An integer; in the numpy profiles also a list of integers, and in the jax profiles also a key."""

MAX_WORDS = 2**14


def as_seed(value: Any, profile: Profile) -> Seed:
    """Returns a seed that is checked against the profile's range. For None, it draws a random seed."""
    conventions = CONVENTIONS[profile]
    if value is None:
        drawn = conventions.drawn_seeds
        return drawn.start + secrets.randbelow(drawn.stop - drawn.start)
    is_list = is_sequence(value) or (isinstance(value, np.ndarray) and value.size != 1)
    if is_list and conventions.has_long_seeds:
        return _words_of_list(value, profile)
    if key_of(value) is not None:
        raise InvalidArgument.about("seed", value, f"an integer in profile {profile}: a key needs profile='jax'")
    if is_list:
        raise InvalidArgument.about("seed", value, f"an integer in profile {profile}: a list needs a numpy profile")
    if profile is Profile.PYTHON:
        value = abs(_integer("seed", value))
    if profile in (Profile.PYTHON, Profile.NUMPY) and isinstance(value, int) and value >= 2**64:
        return words_of(value)
    seed, seeds = as_uint64("seed", value), conventions.seeds
    if not seeds.start <= seed < seeds.stop:
        expected = f"{seeds.start} to {seeds.stop - 1} in profile {profile}{conventions.seed_advice}"
        raise InvalidArgument.about("seed", value, expected)
    return seed


def words_of(number: int) -> tuple[int, ...]:
    """Returns the 32-bit words of a non-negative integer, lowest first. Zero has one word."""
    count = max((number.bit_length() + 31) // 32, 1)
    _check_count(count)
    return tuple(np.frombuffer(number.to_bytes(4 * count, "little"), "<u4").tolist())


def _integer(field: str, value: object) -> int:
    """Returns an integer of any size. It accepts a float only up to 2**53, since a larger one may be rounded."""
    if isinstance(value, numbers.Integral):
        return int(value)
    number = as_number(field, value)
    return number if isinstance(number, int) else as_whole(field, value, -(2**53), 2**53)


def _words_of_list(values: Sequence[Any] | Array, profile: Profile) -> tuple[int, ...]:
    """Returns a list seed's words. `default_rng` splits each number into words; the twisters need one word each."""
    _check_count(len(values))
    words: list[int] = []
    for at, value in enumerate(values):
        field = f"seed[{at}]"
        if profile is not Profile.NUMPY:
            words.append(as_whole(field, value, 0, 2**32 - 1))
        elif (number := _integer(field, value)) < 0:
            raise InvalidArgument.about(field, value, "0 or more")
        else:
            words += words_of(number)
            _check_count(len(words))
    return tuple(words)


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_WORDS:
        raise InvalidArgument.about("seed", f"{count:,} words of 32 bits", f"1 to {MAX_WORDS:,} of them")
