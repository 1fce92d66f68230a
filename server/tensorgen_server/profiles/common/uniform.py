"""Code that the frameworks' profiles share for turning random words into uniform floats."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.compiler.floats import working_type
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.vector import Vector

Bounds: TypeAlias = tuple[float, float, float, float]
"""(start, span, low, high). The first two are rounded to the working type, and the last two to the dtype."""

UNIT_BOUNDS: Bounds = 0.0, 1.0, 0.0, 1.0


def unpack(bounds: Sequence[Vector], dtype: DType) -> list[Vector]:
    """Returns the bounds in the type that the dtype is computed in."""
    return [bound.to(working_type(dtype)) for bound in bounds]


def fraction_of(upper: Vector, lower: Vector, lower_bits: int) -> Vector:
    """Returns the 53-bit fraction whose upper and lower bits are in two uint32 vectors."""
    return upper.to(np.float64) * 2.0 ** (lower_bits - 53) + lower.to(np.float64) * 2.0**-53


def converter(function: Callable[..., None], bounds: Bounds, dtype: DType) -> Callable[[Array, Array], None]:
    """Wraps a uniform kernel as a function `convert(words, out)`."""
    return lambda words, out: unchecked(function)(words, bounds, dtype.code, out.size, out.view(np.uint8))
