"""What a client asks for, and what comes back beside the bytes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.profiles import CONVENTIONS, Profile
from tensorgen.values.recipes import Choice, Normal, RandomRecipe, Recipe, Uniform, as_recipe
from tensorgen.values.selection import Selection
from tensorgen.values.selection import select as resolve_selection

CHUNK_BYTES = 2 * 2**20
"""The most data in one message: well under the 4 MiB that a plain gRPC client accepts."""

STATE_VERSION = 1
"""The format of a generator's position."""

MAX_BATCH = 4096
"""The most tensors in one Batch call; their headers must fit in one message."""

ALIGNMENT = 64
"""Results start at multiples of this in memory and in a batch. JAX copies arrays that do not."""


def padded(nbytes: int) -> int:
    """The room that a result takes in a batch."""
    return nbytes + -nbytes % ALIGNMENT


class Request(NamedTuple):
    """A part of a tensor, and where to compute it."""

    recipe: Recipe
    selection: Selection
    device: str = ""
    """Empty for the server's default."""
    state: bytes | None = None
    """A generator's position: empty at the start of a sequence, None for a lone call."""

    @classmethod
    def of(cls, recipe: object, device: object = None, select: object = None, state: bytes | None = None) -> Request:
        """Checks the arguments of a client's method."""
        checked = as_recipe(recipe)
        return cls(checked, resolve_selection(checked.shape, select), as_device(device), state)

    def at(self, state: bytes) -> Request:
        """The same, as a generator's call from this position."""
        return Request(self.recipe, self.selection, self.device, state)

    @property
    def nbytes(self) -> int:
        """The size of the result."""
        return self.selection.size * self.recipe.dtype.itemsize

    @property
    def can_jump(self) -> bool:
        """Whether any stretch of the result costs a server little more than its length."""
        recipe, conventions = self.recipe, CONVENTIONS[self.recipe.profile]
        if recipe.profile.is_native:
            return True
        if isinstance(recipe, Uniform) and conventions.rejects_integers and not recipe.dtype.is_float:
            return False
        if isinstance(recipe, Normal) and self.state is not None and (recipe.low, recipe.high) != (None, None):
            return False  # where the generator goes on depends on every element
        if isinstance(recipe, Choice) and (isinstance(recipe.weights, int) or not recipe.replace):
            return False
        return recipe.operation in conventions.jumping and self.selection.is_rising

    def family(self) -> Hashable | None:
        """Equal for lone calls for whole random tensors that differ only in seed and stream. None for any other."""
        recipe, selection, device, state = self
        if not isinstance(recipe, RandomRecipe) or selection.axes or selection.indices is not None or state is not None:
            return None
        return (recipe.family(), device) if isinstance(recipe.seed, int) else None


def as_device(value: object) -> str:
    """A device's name, from a string or a torch.device."""
    if value is None:
        return ""
    if not (isinstance(value, str) or type(value).__name__ == "device") or not str(value).isprintable():
        raise InvalidArgument.about("device", value, "a name such as 'cpu', 'cuda:0' or 'auto'")
    return str(value)


@dataclass(frozen=True)
class Header:
    """Describes a result."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    seed: int | None
    """None for linspace and full, and for a seed that is a list or has more than 64 bits."""
    device: str
    """The device that did the work."""

    @classmethod
    def of(cls, request: Request, device: str) -> Header:
        """The header of the answer to a request."""
        recipe = request.recipe
        return cls(recipe.dtype.dtype, request.selection.shape, getattr(recipe, "short_seed", None), device)


@dataclass(frozen=True)
class DeviceInfo:
    """A device of a server, or a backend that has none."""

    name: str
    description: str = ""
    kernels: Mapping[tuple[str, Profile], tuple[DType, ...]] = field(default_factory=dict, repr=False)
    """The dtypes of each (operation, profile) that it computes itself."""
    problem: str | None = None
    """Why it cannot be used."""
    is_default: bool = False
    server_version: str = field(default="", repr=False, compare=False)
    """Empty in a LocalClient, and from a server older than 0.2."""

    @property
    def available(self) -> bool:
        """Whether requests can use it."""
        return self.problem is None
