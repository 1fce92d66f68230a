"""What a native recipe is reduced to. Every backend computes from these; docs/streams.md defines them."""

from __future__ import annotations

from typing import Any, NamedTuple

MAX_ATTEMPTS = 64
"""For one value by rejection. At least 0.84 of attempts are accepted, so fewer than 1e-50 of the values need more."""


class LocationScale(NamedTuple):
    """An element is `z * scale + loc`, or `least` if that is greater. A subclass says how z is distributed."""

    loc: float
    scale: float
    least: float


class Overlay(NamedTuple):
    """The flat indices that are multiples of `stride`, up to `last`, hold this bit pattern."""

    stride: int
    last: int
    pattern: int


class Constants(NamedTuple):
    """All that a kernel needs of a recipe, but for the key."""

    parameters: Any
    """The operation's own record."""
    overlay: Overlay | None = None
    table_bytes: int = 0
    """The size of the arrays among the parameters, and of those that they were made from."""
