"""The constants that a native recipe is reduced to. Every backend computes from them. See docs/streams.md."""

from __future__ import annotations

from typing import Any, NamedTuple

MAX_ATTEMPTS = 64
"""The maximum number of attempts for one value in rejection sampling.

At least 0.84 of attempts are accepted, so fewer than 1e-50 of the values need more.
"""


class LocationScale(NamedTuple):
    """An element is `max(z * scale + loc, least)`. Each subclass defines the distribution of z."""

    loc: float
    scale: float
    least: float


class Overlay(NamedTuple):
    """A diagonal: the elements whose flat index is a multiple of `stride`, up to `last`, are set to `pattern`."""

    stride: int
    last: int
    pattern: int


class Constants(NamedTuple):
    """Everything that a kernel needs from a recipe, except the key."""

    parameters: Any
    """A named tuple that the operation defines."""
    overlay: Overlay | None = None
    table_bytes: int = 0
    """The size of the arrays in `parameters`, plus the size of the input arrays that they were built from."""
