"""What a call asks the engine for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorgen.values.profiles import check_has_sequence
from tensorgen.values.recipes import RandomRecipe
from tensorgen.values.requests import Request, padded
from tensorgen_server.backends.cpu import SMALL, NativeKernel, is_one_step
from tensorgen_server.compiler.types import Bytes
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.keys import Key, calls_made, key_of
from tensorgen_server.operations.planning import constants_of, key_for
from tensorgen_server.profiles.catalog import check_supported

KNOWN_PER_STEP = 16
"""How many items that an earlier call has checked are read, or planned, in one step."""

KEPT_TABLE_BYTES = 1536
_TENSORS_PER_STEP = 64


class Template:
    """A request but for its seed and stream, and what its checks have found. Kept between calls, it is checked once."""

    __slots__ = (
        "call",
        "constants",
        "header",
        "is_checked",
        "is_native",
        "kernel",
        "nbytes",
        "per_step",
        "request",
        "room",
        "uses",
    )

    def __init__(self, request: Request) -> None:
        self.request, self.nbytes = request, request.nbytes
        self.room = padded(self.nbytes)
        """In a batch."""
        self.is_native, self.is_checked = request.recipe.profile.is_native, False
        self.call = 0
        """Its number among a native generator's calls."""
        self.constants: Constants | None = None
        """Absent if they are large or long in the making. They are then found in the item's turn, and dropped."""
        self.kernel: NativeKernel | None = None
        """For a small native result, which the host writes in one step, with no cursor."""
        self.per_step = 1
        """How many results of that kernel make a step. It is more than 1 only once there is a kernel."""
        self.header, self.uses = b"", 0
        """For a transport: how it describes the host's result, and how often it has answered with that at once."""

    def check(self) -> None:
        """Raises what is wrong with the recipe or the state, as far as that is known without a cursor."""
        recipe, _, _, state = self.request
        if self.is_native:
            self.call = 0 if state is None else calls_made(state)
            outcome = constants_of(recipe)
            if isinstance(outcome, Constants):
                self.keep(outcome)
        else:
            check_supported(recipe)
            if state is not None:
                check_has_sequence(recipe.profile)
        self.is_checked = True

    def keep(self, constants: Constants) -> None:
        """Holds on to the constants, unless they are large."""
        if constants.table_bytes <= KEPT_TABLE_BYTES:
            self.constants, self.kernel = constants, self._kernel_of(constants)
            if self.kernel is not None:
                self.per_step = min(SMALL // self.request.selection.size or 1, _TENSORS_PER_STEP)

    def passing_kernel(self) -> NativeKernel | None:
        """A native kernel for one use, where the constants are too large to keep but are at hand."""
        outcome = constants_of(self.request.recipe) if self.constants is None else None
        return self._kernel_of(outcome) if isinstance(outcome, Constants) else None

    def _kernel_of(self, constants: Constants) -> NativeKernel | None:
        recipe, selection, _, _ = self.request
        if selection.size and is_one_step(selection, recipe.dtype, constants.parameters):
            return NativeKernel(selection, recipe.dtype, constants.parameters, constants.overlay)
        return None


class Item(NamedTuple):
    """One tensor, or several that differ only in seed and stream. They are checked and planned once."""

    template: Template
    seeds: Sequence[int] = ()
    """One for each tensor, in place of the request's. Empty for the request as it is."""
    streams: Sequence[int] = ()

    def member(self, number: int) -> Request:
        """The request for one of the tensors. In a framework's profile this checks its seed and stream."""
        if not self.seeds:
            return self.template.request
        recipe, selection, device, state = self.template.request
        assert isinstance(recipe, RandomRecipe)
        return Request(recipe.with_seed(self.seeds[number], self.streams[number]), selection, device, state)

    def key(self, number: int) -> Key:
        """The native key of one of the tensors."""
        template, seeds, streams = self
        if not seeds:
            return key_for(template.request.recipe, template.request.state)
        return key_of(template.request.recipe.operation, seeds[number], streams[number], template.call)

    def write(self, first: int, count: int, buffer: Bytes, at: int, room: int) -> int:
        """Writes some of the tensors with the template's kernel, each padded to `room`, and returns where they end."""
        kernel, nbytes = self.template.kernel, self.template.nbytes
        assert kernel is not None
        if nbytes < room:
            buffer[at : at + count * room].fill(0)
        for number in range(first, first + count):
            kernel.write(self.key(number), 0, buffer[at : at + nbytes])
            at += room
        return at


class Order(NamedTuple):
    """All that one call asks for."""

    items: Sequence[Item]
    offset: int = 0
    """The byte of the result to start at."""
    is_batch: bool = False
    """Whether tensors are padded to ALIGNMENT, and an error names its tensor's position."""
