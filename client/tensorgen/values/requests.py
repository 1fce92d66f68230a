"""A client's request, and the descriptions of results and devices that come back."""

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
"""The maximum data in one message. It is well under the 4 MiB that a plain gRPC client accepts."""

STATE_VERSION = 1
"""The version of the format of a generator's position."""

MAX_BATCH = 4096
"""The maximum number of tensors in one Batch call. Their headers must fit in one message."""

ALIGNMENT = 64
"""Results start at multiples of this many bytes, in memory and in a batch. JAX copies arrays that do not."""


def padded(nbytes: int) -> int:
    """Returns the bytes that a result takes in a batch, with its padding."""
    return nbytes + -nbytes % ALIGNMENT


class Request(NamedTuple):
    """Names a part of a tensor, and the device that is to compute it."""

    recipe: Recipe
    selection: Selection
    device: str = ""
    """Empty for the server's default."""
    state: bytes | None = None
    """A generator's position. It is empty at the start of a sequence, and None for a call without a generator."""

    @classmethod
    def of(cls, recipe: object, device: object = None, select: object = None, state: bytes | None = None) -> Request:
        """Checks the arguments of a client's method, and returns their request."""
        checked = as_recipe(recipe)
        return cls(checked, resolve_selection(checked.shape, select), as_device(device), state)

    def at(self, state: bytes) -> Request:
        """Returns this request as a generator's call from the given position."""
        return Request(self.recipe, self.selection, self.device, state)

    @property
    def nbytes(self) -> int:
        """The size of the result in bytes."""
        return self.selection.size * self.recipe.dtype.itemsize

    @property
    def can_jump(self) -> bool:
        """Whether a server can start anywhere in the result without computing what comes before."""
        recipe, conventions = self.recipe, CONVENTIONS[self.recipe.profile]
        if recipe.profile.is_native:
            return True
        if isinstance(recipe, Uniform) and conventions.rejects_integers and not recipe.dtype.is_float:
            return False
        if isinstance(recipe, Normal) and self.state is not None and (recipe.low, recipe.high) != (None, None):
            return False  # the generator's next position depends on every element
        if isinstance(recipe, Choice) and (isinstance(recipe.weights, int) or not recipe.replace):
            return False
        return recipe.operation in conventions.jumping and self.selection.is_rising

    def family(self) -> Hashable | None:
        """Returns a key that is equal for requests that differ only in seed and stream.

        It returns None unless the request is for a complete random tensor, with an integer seed and no generator.
        """
        recipe, selection, device, state = self
        if not isinstance(recipe, RandomRecipe) or selection.axes or selection.indices is not None or state is not None:
            return None
        return (recipe.family(), device) if isinstance(recipe.seed, int) else None


def as_device(value: object) -> str:
    """Returns a device's name, from a string or a torch.device."""
    if value is None:
        return ""
    if not (isinstance(value, str) or type(value).__name__ == "device") or not str(value).isprintable():
        raise InvalidArgument.about("device", value, "a name such as 'cpu', 'cuda:0' or 'auto'")
    return str(value)


@dataclass(frozen=True)
class Header:
    """Describes the result of a stream.

    Attributes:
        dtype: The NumPy dtype of the elements.
        shape: The shape of the result, after `select`.
        seed: The recipe's seed. It is None for `linspace` and `full`, and for a seed that is a list or has more than
            64 bits.
        device: The name of the device that computes the result.

    Example:
        >>> with client.stream(tensorgen.Uniform((100, 8), seed=7), select=np.s_[:2]) as chunks:
        ...     chunks.header
        Header(dtype=dtype('float32'), shape=(2, 8), seed=7, device='cpu')
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    seed: int | None
    device: str

    @classmethod
    def of(cls, request: Request, device: str) -> Header:
        """Returns the header of the response to a request."""
        recipe = request.recipe
        return cls(recipe.dtype.dtype, request.selection.shape, getattr(recipe, "short_seed", None), device)


@dataclass(frozen=True)
class DeviceInfo:
    """Describes one device of a server, or a backend that failed to load. `client.devices()` returns these.

    Attributes:
        name: The name to pass as `device=`.
        description: The hardware or implementation, in words.
        kernels: The dtypes that the device computes itself, for each `(operation, profile)`. Other recipes run on the
            `cpu` device.
        problem: Why the device cannot be used, or None if it can.
        is_default: Whether the device computes the calls that name no device.
        server_version: The server's version. It is empty for a `LocalClient`, and for a server older than 0.2.

    Example:
        >>> cpu = next(device for device in client.devices() if device.name == "cpu")
        >>> cpu.available, "float32" in cpu.kernels["normal", "native"]
        (True, True)
    """

    name: str
    description: str = ""
    kernels: Mapping[tuple[str, Profile], tuple[DType, ...]] = field(default_factory=dict, repr=False)
    problem: str | None = None
    is_default: bool = False
    server_version: str = field(default="", repr=False, compare=False)

    @property
    def available(self) -> bool:
        """Whether calls can use the device."""
        return self.problem is None
