"""What a call asks the engine for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorgen.values.recipes import RandomRecipe
from tensorgen.values.requests import Request


class Item(NamedTuple):
    """One tensor, or several that differ only in seed and stream. They are checked and planned once."""

    request: Request
    seeds: Sequence[int] = ()
    """One for each tensor, in place of the request's. Empty for the request as it is."""
    streams: Sequence[int] = ()

    @property
    def tensors(self) -> int:
        """How many tensors."""
        return len(self.seeds) or 1

    def member(self, number: int) -> Request:
        """The request for one of the tensors. In a framework's profile this checks its seed and stream."""
        if not self.seeds:
            return self.request
        recipe, selection, device, state = self.request
        assert isinstance(recipe, RandomRecipe)
        return Request(recipe.with_seed(self.seeds[number], self.streams[number]), selection, device, state)


class Order(NamedTuple):
    """All that one call asks for."""

    items: Sequence[Item]
    offset: int = 0
    """The byte of the result to start at."""
    is_batch: bool = False
    """Whether tensors are padded to ALIGNMENT, and an error names its tensor's position."""
