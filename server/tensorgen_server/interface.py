"""The interface that a backend implements.

A backend is a function that returns a list of `Device`s. A `tensorgen.backends` entry point names it.
"""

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
"""Maps each `(operation, profile)` that a device computes to the dtypes that it supports."""


class Plan(NamedTuple):
    """Holds a native recipe after it has been checked and reduced to the constants that docs/streams.md defines.

    Attributes:
        key: The Philox key of the recipe's seed, stream and operation.
        parameters: The operation's constants. An unsigned 64-bit field is held as its two's complement.
        overlay: The elements that `diag` overwrites, or None. The backend must apply it last.

    Example:
        >>> from tensorgen_server.interface import Filling, Plan
        >>> key, parameters, overlay = Plan((0, 0, 0, 0), Filling(pattern=7), None)
        >>> parameters.pattern
        7
    """

    key: Key
    parameters: Segments | FloatGrid | IntegerRange | Grid | InverseGrid | Bell | Chance | Filling | LocationScale
    overlay: Overlay | None


class Job(NamedTuple):
    """Says what a cursor must produce: the selected elements of a recipe, from position `offset` of the result.

    Attributes:
        recipe: The recipe of the complete tensor.
        selection: The mapping from positions in the result to flat indices in the tensor.
        offset: The position of the first element to produce. It is not 0 when a stream resumes.
        state: A generator's position, or None. A native plan's key already accounts for it.
        plan: The recipe's constants in the native profile, and None in any other.

    Example:
        >>> from tensorgen_server.interface import Job, Selection
        >>> everything = Selection(shape=(10,), size=10, first=0, steps=((10, 1),))
        >>> job = Job(tensorgen.Uniform(10, profile="numpy"), everything, offset=4, state=None, plan=None)
        >>> job.selection.size - job.offset  # the elements that are left to produce
        6
    """

    recipe: Recipe
    selection: Selection
    offset: int
    state: bytes | None
    plan: Plan | None

    @property
    def native_plan(self) -> Plan:
        """The plan, typed as present. Reading it raises `Unsupported` outside the native profile."""
        if self.plan is None:
            raise Unsupported.about("profile", str(self.recipe.profile), "native on this device")
        return self.plan


class Cursor(abc.ABC):
    """Produces a job's elements in order.

    One thread at a time uses a cursor, but several cursors of a device may run at once. A `TensorgenError` from any
    method fails the call. Any other exception also takes the device out of service until it passes its self-test.

    Attributes:
        memory: The bytes of host memory that the cursor will hold, beyond a few chunks. They count against
            `--max-memory`.
        skip: The number of draws that the cursor must make and discard. They count against `--max-skip`.

    Example:
        >>> from tensorgen_server.interface import Cursor
        >>> class Zeros(Cursor):
        ...     def fill(self, out):
        ...         step = out[:65536]  # keep each step short
        ...         step[:] = 0
        ...         return step.size
        >>> Zeros().fill(np.empty(100_000))
        65536
    """

    memory = 0
    skip = 0

    @abc.abstractmethod
    def fill(self, out: Array) -> int:
        """Writes the next elements to the start of `out`.

        Keep each call to a few milliseconds, since the server switches between requests, and cancels them, only
        between calls. For longer work, write fewer elements or none, and continue in the next call.

        Args:
            out: A flat array of the recipe's dtype. It is not empty, and not longer than the rest of the result.

        Returns:
            The number of elements that were written.
        """

    def next_state(self) -> bytes | None:
        """Computes a generator's position after this job. The server never calls it in the native profile.

        Returns:
            The position, or None if it needs more work. The server then calls the method again.

        Raises:
            Unsupported: The cursor does not override this method.
        """
        raise Unsupported("this device cannot continue a generator", field="device")

    def close(self) -> None:  # noqa: B027 (most cursors hold nothing)
        """Releases the cursor's resources. The default does nothing."""


class IndexedCursor(Cursor):
    """Implements `Cursor` for elements that can each be computed from their position. Override `compute`.

    Args:
        job: The job to produce.

    Attributes:
        position: The position in the result of the next element.

    Example:
        >>> from tensorgen_server.interface import IndexedCursor
        >>> class FullCursor(IndexedCursor):
        ...     def compute(self, position, out):
        ...         out.view(f"u{out.itemsize}")[:] = self.job.native_plan.parameters.pattern
    """

    def __init__(self, job: Job) -> None:
        self.job = job
        self.position = job.offset

    @abc.abstractmethod
    def compute(self, position: int, out: Array) -> None:
        """Computes consecutive elements of the result.

        Args:
            position: The position of the first element.
            out: The flat array to fill completely.
        """

    def fill(self, out: Array) -> int:
        self.compute(self.position, out)
        self.position += out.size
        return out.size


class DeviceArray(abc.ABC):
    """Wraps a caller's contiguous array in a device's own memory. `Device.attach` returns one.

    Work on the array must be ordered with the caller's own work on the device.

    Attributes:
        shape: The shape of the array.
        dtype: Its element type.

    Example:
        >>> from tensorgen_server.interface import DeviceArray
        >>> class XpuArray(DeviceArray):  # NumPy stands in for the vendor's library
        ...     def __init__(self, out):
        ...         self.flat = out.reshape(-1)
        ...         self.shape = out.shape
        ...         self.dtype = tensorgen.DType(out.dtype.name)
        ...     def compute(self, job):
        ...         self.flat.view(f"u{self.dtype.itemsize}")[:] = job.native_plan.parameters.pattern
        ...     def write(self, position, elements):
        ...         self.flat[position : position + elements.size] = elements
        >>> out = np.zeros(4)
        >>> XpuArray(out).write(2, np.ones(2))
        >>> out
        array([0., 0., 1., 1.])
    """

    shape: tuple[int, ...]
    dtype: DType

    @abc.abstractmethod
    def compute(self, job: Job) -> None:
        """Fills the complete array on the device.

        Args:
            job: A job that the device has a kernel for.
        """

    @abc.abstractmethod
    def write(self, position: int, elements: Array) -> None:
        """Copies elements that the host computed into the array.

        Args:
            position: The flat position of the first element.
            elements: A flat array in host memory.
        """


class Device(abc.ABC):
    """Computes tensors on one piece of hardware. It must give exactly the bytes that the `numpy` device gives.

    Attributes:
        name: The value for `device=`. It is the backend's name, followed by `:N` if the backend can have several.
        description: The hardware or implementation, in words.
        kernels: The operations and dtypes that the device computes. Other recipes run on the host.
        opts_in: The optional features that the device handles, such as `"full"` or `"rows"`. A request that uses any
            other optional feature runs on the host, whatever `kernels` says. docs/backends.md lists them.
        priority: `device="auto"` picks the device with the highest priority. `cpu` has 1, and GPUs have 10 or more.
        dlpack_device: The `__dlpack_device__()` of the arrays that `attach` takes, or None if it takes none.

    Example:
        >>> from tensorgen_server import Server
        >>> from tensorgen_server.interface import Device, IndexedCursor
        >>> class FullCursor(IndexedCursor):
        ...     def compute(self, position, out):
        ...         out[:] = self.job.recipe.value
        >>> class Xpu(Device):
        ...     name = "xpu:0"
        ...     description = "a device with one kernel"
        ...     kernels = {("full", tensorgen.Profile.NATIVE): (tensorgen.DType.INT32,)}
        ...     opts_in = ("full",)
        ...     def open(self, job):
        ...         return FullCursor(job)
        >>> with Server(backends="cpu", devices=[Xpu()]) as server, server.client() as client:
        ...     with client.stream(tensorgen.Full(3, 7, dtype="int32"), device="xpu:0") as chunks:
        ...         chunks.header.device, next(chunks)
        ('xpu:0', array([7, 7, 7], dtype=int32))
    """

    name: str
    description: str
    kernels: Kernels
    opts_in: Collection[str] = ()
    priority = 0
    dlpack_device: tuple[int, int] | None = None

    def has_kernel(self, recipe: Recipe) -> bool:
        """Says whether the device computes a recipe itself.

        Args:
            recipe: The recipe of a request.

        Returns:
            True if `kernels` lists the recipe's operation, profile and dtype.
        """
        return recipe.dtype in self.kernels.get((recipe.operation, recipe.profile), ())

    @abc.abstractmethod
    def open(self, job: Job) -> Cursor:
        """Creates the cursor for a job.

        It may run on any thread, and must return at once. Do the work in `Cursor.fill`.

        Args:
            job: A job that the device has a kernel for.

        Returns:
            A new cursor.
        """

    def attach(self, out: Any) -> DeviceArray:
        """Wraps a caller's array that is in this device's memory, so that a `LocalClient` can fill it there.

        An override must refuse an array that is read-only.

        Args:
            out: An array whose `__dlpack_device__()` equals `dlpack_device`.

        Returns:
            The wrapped array.

        Raises:
            Unsupported: The device does not override this method.
        """
        raise Unsupported.about("out", type(out), f"an array in host memory on device {self.name}")

    def close(self) -> None:  # noqa: B027 (host devices hold nothing)
        """Releases the device's resources. The default does nothing."""
