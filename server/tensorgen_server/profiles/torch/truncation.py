"""The usual branch of `nn.init.trunc_normal_`: an element is drawn again until it lies inside the bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.recipes import Normal
from tensorgen_server.compiler.jit import kernel
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.profiles.common.casts import to_float

_MIN_MASS = 0.3
_MAX_ROUNDS = 200
"""The maximum number of draws for one element.

With at least _MIN_MASS inside the bounds, 1 element in 10**30 needs more, unless rounding has moved the distribution
outside them.
"""


class Truncation:
    """A recipe's bounds, rounded to its dtype."""

    def __init__(self, recipe: Normal) -> None:
        self._recipe = recipe
        mean = recipe.mean
        std = recipe.std
        if not std:
            raise InvalidArgument.about("std", std, f"more than 0 beside low or high in profile {recipe.profile}")
        bounds = -math.inf if recipe.low is None else recipe.low, math.inf if recipe.high is None else recipe.high
        below, up_to = ((1.0 + math.erf((bound - mean) / std / math.sqrt(2.0))) / 2.0 for bound in bounds)
        if not up_to - below > _MIN_MASS:
            expected = f"bounds that hold more than {_MIN_MASS} of the mass in profile {recipe.profile}"
            raise self._refusal(Unsupported, f"{expected}, not {up_to - below:.3g}; the native profile takes any")
        rounded = np.array([to_float(bound, recipe.dtype) for bound in bounds], recipe.dtype.dtype)
        low, high = rounded.view(f"i{rounded.itemsize}").tolist()
        self._bits = low, high

    def _refusal(self, kind: type[InvalidArgument | Unsupported], expected: str) -> Exception:
        field = "high" if self._recipe.low is None else "low"
        return kind.about(field, getattr(self._recipe, field), expected)

    def fill(self, draw: Callable[[Array], None], out: Array) -> None:
        """Fills `out` with values inside the bounds. `draw` writes the next round's values for these elements."""
        fresh, is_outside = out, np.empty(out.size, np.uint8)
        for _ in range(_MAX_ROUNDS):
            draw(fresh)
            _replace_outside(fresh.view(np.uint8), self._bits, out.itemsize, is_outside, out.view(np.uint8))
            if not is_outside.view(np.bool_).any():
                return
            fresh = np.empty_like(out) if fresh is out else fresh
        raise self._refusal(InvalidArgument, f"bounds that the values still reach once rounded to {self._recipe.dtype}")


def _rank(bits: Vector) -> Vector:
    """Maps the bits of floats to integers in the same order. Both zeros map to 0."""
    magnitude = bits & int(np.iinfo(bits.dtype).max)
    return (bits < 0).pick(-magnitude, magnitude)


@vector_loop(lanes=32, variants=(2, 4, 8))
def _replaced(itemsize: int, fresh: Column, bounds: Sequence[Vector], is_outside: Column, out: Column) -> None:
    kind = f"i{itemsize}"
    low, high = (_rank(bound.to(kind)) for bound in bounds)

    def lies_outside(bits: Vector) -> Vector:
        return (_rank(bits) < low) | (_rank(bits) > high)

    kept = lies_outside(out.load(kind)).pick(fresh.load(kind), out.load(kind))
    out.store(kept)
    is_outside.store(lies_outside(kept).to(np.uint8))


@kernel
def _replace_outside(fresh: Bytes, bounds: tuple[int, int], itemsize: int, is_outside: Bytes, out: Bytes) -> None:
    _replaced(is_outside.size, itemsize, fresh, bounds, is_outside, out)
