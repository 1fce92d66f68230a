"""The types that describe a call to the engine, and the immutable plan of each of its requests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorgen.values.profiles import check_has_sequence
from tensorgen.values.recipes import RandomRecipe
from tensorgen.values.requests import Request
from tensorgen_server.backends.cpu import NativeKernel, is_one_step
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.keys import Key, calls_made, key_of
from tensorgen_server.operations.planning import check_dtype, constants_of, key_for, needs_key
from tensorgen_server.profiles.catalog import check_supported
from tensorgen_server.profiles.guards import check_known_answer

KEPT_TABLE_BYTES = 1536
"""The largest table that a plan holds. A batch has up to 4,096 plans."""


class Item(NamedTuple):
    """One tensor, or several that differ only in seed and stream. They share a plan."""

    request: Request
    seeds: Sequence[int] = ()
    """One seed for each tensor, which replaces the request's seed. If empty, the request is used unchanged."""
    streams: Sequence[int] = ()
    """One stream for each seed."""

    @property
    def tensors(self) -> int:
        """The number of tensors."""
        return len(self.seeds) or 1

    def member(self, number: int) -> Request:
        """Returns the request for one of the tensors. In a framework's profile this checks its seed and stream."""
        if not self.seeds:
            return self.request
        recipe, selection, device, state = self.request
        assert isinstance(recipe, RandomRecipe)
        return Request(recipe.with_seed(self.seeds[number], self.streams[number]), selection, device, state)

    def key(self, number: int) -> Key:
        """Returns the native key of one of the tensors."""
        request, seeds, streams = self
        if not seeds:
            return key_for(request.recipe, request.state)
        return key_of(request.recipe.operation, seeds[number], streams[number])


class Order(NamedTuple):
    """Everything that one call asks for."""

    items: Sequence[Item]
    offset: int = 0
    """The byte of the result to start at."""
    is_batch: bool = False
    """Whether tensors are padded to ALIGNMENT, and an error names its tensor's position."""
    length: int | None = None
    """For a byte range of one tensor, the number of bytes from `offset` on. Limits then count only those."""


class Plan(NamedTuple):
    """The result of checking a request, before any of it is computed. It does not depend on the seed or the stream."""

    constants: Constants | None = None
    """The native constants.

    They are None in a framework's profile. They are also None if they are large, slow or random, and the fill loop then
    computes them.
    """
    kernel: NativeKernel | None = None
    """The bound kernel, if the result is native and small enough for the host to write in one step."""

    @classmethod
    def of(cls, request: Request, constants: Constants) -> Plan:
        """Returns the plan of a native request whose constants are known."""
        recipe, selection, _, _ = request
        parameters, overlay, _ = constants
        if not is_one_step(selection, recipe.dtype, parameters):
            return cls(constants)
        return cls(constants, NativeKernel(selection, recipe.dtype, parameters, overlay))


def plan(request: Request) -> Plan:
    """Checks a request and returns its plan. This is a pure function, and its costly part is cached.

    Raises:
        InvalidArgument: The recipe or the generator's state is wrong.
        Unsupported: The profile lacks what the recipe asks for.
    """
    recipe, _, _, state = request
    if not recipe.profile.is_native:
        check_supported(recipe)
        check_known_answer(recipe)
        if state is not None:
            check_has_sequence(recipe.profile)
        return Plan()
    calls_made(state)
    if needs_key(recipe):
        check_dtype(recipe)
        return Plan()
    constants = constants_of(recipe)
    if isinstance(constants, Constants) and constants.table_bytes <= KEPT_TABLE_BYTES:
        return Plan.of(request, constants)
    return Plan()
