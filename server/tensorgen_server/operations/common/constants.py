"""What a native recipe is reduced to. Every backend computes from these; docs/streams.md defines them."""

from __future__ import annotations

from typing import Any, NamedTuple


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
