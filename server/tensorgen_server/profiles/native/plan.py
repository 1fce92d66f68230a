"""From a native recipe to its plan."""

from __future__ import annotations

import hashlib
import math
import struct
from collections.abc import Callable
from typing import Any

from tensorgen.values.dtypes import FLOATS, DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.profiles import Profile
from tensorgen.values.recipes import RandomRecipe, Randperm, Recipe, Uniform
from tensorgen_server.interface import Kernels, Plan
from tensorgen_server.kernels.parameters import Grid, Key, Parameters
from tensorgen_server.profiles.native import linspace, normal, uniform

NATIVE_KERNELS: Kernels = {
    ("linspace", Profile.NATIVE): tuple(DType),
    ("uniform", Profile.NATIVE): tuple(DType),
    ("randperm", Profile.NATIVE): tuple(DType),
    ("normal", Profile.NATIVE): FLOATS,
}
"""The declaration of a device that computes all of the native profile."""

_NUMBERS, _WORDS, _CALL = struct.Struct("<3Q"), struct.Struct("<4I"), struct.Struct("<Q")
_NO_KEY: Key = (0, 0, 0, 0)


def _grid(recipe: Randperm) -> Grid:
    # An even side, because moves along odd ones are all even permutations. Each pair of rounds divides what links
    # two inputs by about the side's length, so a small grid needs more of them.
    n = max(recipe.n, 1)
    rows = (math.isqrt(n - 1) + 2) // 2 * 2
    return Grid(recipe.n, rows, -(-n // rows), rounds=12 if n <= 2**20 else 8)


_PARAMETERS: dict[str, Callable[[Any], Parameters]] = {
    "linspace": linspace.parameters,
    "uniform": uniform.parameters,
    "randperm": _grid,
    "normal": normal.parameters,
}


def key_of(operation: str, seed: int, stream: int, call: int = 0) -> Key:
    """128 bits that set this seed, stream, call and operation apart from every other."""
    message = b"tensorgen/1/%b%b" % (operation.encode(), _NUMBERS.pack(seed, stream, call))
    return _WORDS.unpack_from(hashlib.sha256(message).digest())


def plan_of(recipe: Recipe, state: bytes | None = None) -> Plan:
    """Checks a native recipe and reduces it. A generator's state is the number of calls made so far."""
    key = _NO_KEY
    if isinstance(recipe, RandomRecipe):
        key = key_of(recipe.operation, recipe.seed, recipe.stream, _calls_made(state))
    return Plan(
        key,
        _PARAMETERS[recipe.operation](recipe),
        uniform.overlay(recipe) if isinstance(recipe, Uniform) else None,
    )


def state_after(state: bytes) -> bytes:
    """A native generator's state after one more call."""
    return _CALL.pack((_calls_made(state) + 1) % 2**64)


def _calls_made(state: bytes | None) -> int:
    if state and len(state) != _CALL.size:
        raise InvalidArgument.about("generator.position", state, "the state of a native generator")
    return int.from_bytes(state or b"", "little")
