"""The backend interface. A backend is a function, named by a `tensorgen.backends` entry point, that returns devices."""

from __future__ import annotations

import abc
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeAlias

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import Unsupported
from tensorgen.values.profiles import Profile
from tensorgen.values.recipes import Recipe
from tensorgen.values.selection import Selection
from tensorgen_server.operations.bernoulli.plan import Chance
from tensorgen_server.operations.common.constants import LocationScale, Overlay
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.exponential.plan import ExponentialLine
from tensorgen_server.operations.full.plan import Filling
from tensorgen_server.operations.gumbel.plan import GumbelLine
from tensorgen_server.operations.laplace.plan import LaplaceLine
from tensorgen_server.operations.linspace.plan import Segments
from tensorgen_server.operations.normal.plan import Bell
from tensorgen_server.operations.randperm.plan import Grid, InverseGrid
from tensorgen_server.operations.uniform.plan import FloatGrid, IntegerRange

__all__ = [
    "Array",
    "Bell",
    "Chance",
    "Cursor",
    "Device",
    "DeviceArray",
    "ExponentialLine",
    "Filling",
    "FloatGrid",
    "Grid",
    "GumbelLine",
    "IndexedCursor",
    "IntegerRange",
    "InverseGrid",
    "Job",
    "Kernels",
    "Key",
    "LaplaceLine",
    "Overlay",
    "Plan",
    "Segments",
    "Selection",
]

Kernels: TypeAlias = Mapping[tuple[str, Profile], tuple[DType, ...]]
"""The dtypes of each (operation, profile)."""


class Plan(NamedTuple):
    """A native recipe, checked and reduced to the constants that docs/streams.md defines."""

    key: Key
    parameters: Segments | FloatGrid | IntegerRange | Grid | InverseGrid | Bell | Chance | Filling | LocationScale
    """Unsigned 64-bit fields are held as their two's complement."""
    overlay: Overlay | None
    """To be applied last, by the backend."""


class Job(NamedTuple):
    """What a cursor is to produce: the selected elements of a recipe, from position `offset` of the result on."""

    recipe: Recipe
    selection: Selection
    offset: int
    state: bytes | None
    """A generator's position, or None. A native plan's key already accounts for it."""
    plan: Plan | None
    """Present exactly in the native profile."""

    @property
    def native_plan(self) -> Plan:
        """The plan, for a device that declares only native kernels."""
        if self.plan is None:
            raise Unsupported.about("profile", str(self.recipe.profile), "native on this device")
        return self.plan


class Cursor(abc.ABC):
    """Produces a job's elements in order. One thread at a time uses it; other cursors may be used at the same time.

    A TensorgenError from any method fails the call. Any other exception also takes the device out of service, until
    it passes its self-test again.
    """

    memory = 0
    """Bytes of host memory that it will hold beyond a few chunks. It is admitted against --max-memory."""
    skip = 0
    """Draws that it must make only to discard them. It is admitted against --max-skip."""

    @abc.abstractmethod
    def fill(self, out: Array) -> int:
        """Writes the next elements to the start of `out`, and returns how many.

        `out` is flat, of the recipe's dtype, not empty, and no longer than what is left. Long work must be cut into
        steps of some milliseconds, which return fewer elements or none: calls take turns, and stop, between steps.
        """

    def next_state(self) -> bytes | None:
        """A generator's position after this call, or None after a step towards it. Not asked in the native profile."""
        raise Unsupported("this device cannot continue a generator", field="device")

    def close(self) -> None:  # noqa: B027 (most cursors hold nothing)
        """Releases what it holds."""


class IndexedCursor(Cursor):
    """A cursor whose elements can each be computed alone."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.position = job.offset

    @abc.abstractmethod
    def compute(self, position: int, out: Array) -> None:
        """Fills `out` with the result's elements from `position` on."""

    def fill(self, out: Array) -> int:
        self.compute(self.position, out)
        self.position += out.size
        return out.size


class DeviceArray(abc.ABC):
    """A caller's contiguous array in a device's own memory. Work on it is ordered with the caller's own."""

    shape: tuple[int, ...]
    dtype: DType

    @abc.abstractmethod
    def compute(self, job: Job) -> None:
        """Fills the array, for a job that the device has a kernel for."""

    @abc.abstractmethod
    def write(self, position: int, elements: Array) -> None:
        """Copies elements that the host computed."""


class Device(abc.ABC):
    """One place where tensors are computed. It must give the very bytes that the `numpy` device gives."""

    name: str
    """What `device=` takes: the backend's name, then `:N` if it can have several."""
    description: str
    kernels: Kernels
    """What it computes itself. Other recipes sent to it run on the host."""
    opts_in: Collection[str] = ()
    """The additions since the first release that it was written for, whatever `kernels` says: see docs/backends.md."""
    priority = 0
    """`auto` picks the highest. `cpu` has 1 and the GPUs have 10 or more."""
    dlpack_device: tuple[int, int] | None = None
    """The `__dlpack_device__()` of the arrays that `attach` takes."""

    def has_kernel(self, recipe: Recipe) -> bool:
        """Whether `kernels` covers the recipe."""
        return recipe.dtype in self.kernels.get((recipe.operation, recipe.profile), ())

    @abc.abstractmethod
    def open(self, job: Job) -> Cursor:
        """A cursor for a job. It must return at once, and may run on any thread: work belongs in `Cursor.fill`."""

    def attach(self, out: Any) -> DeviceArray:
        """Takes a caller's array that lives on this device. It must refuse one that is read-only."""
        raise Unsupported.about("out", type(out), f"an array in host memory on device {self.name}")

    def close(self) -> None:  # noqa: B027 (host devices hold nothing)
        """Releases what it holds."""
