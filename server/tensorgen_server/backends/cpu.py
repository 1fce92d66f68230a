"""The `cpu` device. It runs the compiled kernels of the native profile and of every framework's profile."""

from __future__ import annotations

import sys

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.selection import Selection
from tensorgen_server.backends.abilities import ADDITIONS, native_kernels
from tensorgen_server.backends.threads import PARTS_PER_THREAD, SharedCursor, Team
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.types import Bytes
from tensorgen_server.cores import usable_cores
from tensorgen_server.cursors.mapped import WalkingCursor
from tensorgen_server.cursors.sequential import RisingCursor
from tensorgen_server.interface import Cursor, Device, IndexedCursor, Job, Key, Overlay
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.common import walk
from tensorgen_server.profiles.catalog import FRAMEWORKS

_SCATTERED_GRAIN = 2**15
"""The minimum number of scattered elements that is worth a separate thread."""
_LONG_RUN = 16

_EMBEDDED_STEPS = 16
"""How many times longer a fill may be for an embedded caller.

No other call is waiting for a time slice there, and the threads idle at the end of each fill.
"""

_KERNELS = {kind: kernel for operation in OPERATIONS.values() for kind, kernel in operation.cpu.KERNELS.items()}

_DECLARED = dict(native_kernels(OPERATIONS.values())) | {
    (name, profile): operation.dtypes
    for profile, framework in FRAMEWORKS.items()
    for name, operation in framework.operations.items()
}

SMALL = 2**14
"""A native result of up to this many elements is one short step for one thread, whatever it selects."""

SMALL_BYTES = 2**19
"""Computing up to this many bytes takes about as long as handing the work to another thread."""


class NativeKernel:
    """A native recipe's kernel, with all its arguments bound except the key."""

    __slots__ = "_code", "_function", "_itemsize", "_overlay", "_parameters", "_selection", "_walk"

    def __init__(self, selection: Selection, dtype: DType, parameters: object, overlay: Overlay | None) -> None:
        self._selection = selection
        self._code = dtype.code
        self._itemsize = dtype.itemsize
        self._function = unchecked(_KERNELS[type(parameters)].function)
        self._parameters = parameters
        self._overlay = overlay
        self._walk = walk.walk_of(selection, 0, 0) if selection.indices is None else None

    def write(self, key: Key, position: int, out: Bytes) -> None:
        """Fills `out` with the result's elements from `position` on."""
        if self._walk is None:
            path, start = walk.walk_of(self._selection, position, out.size // self._itemsize)
        else:
            path, start = self._walk[0], self._walk[1] + position
        self._function(path, start, key, self._parameters, self._code, self._itemsize, out)
        if self._overlay is not None:
            walk.overlay(path, start, self._overlay, self._itemsize, out)


class _NativeCursor(IndexedCursor):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._key, parameters, overlay = job.native_plan
        self._kernel = NativeKernel(job.selection, job.recipe.dtype, parameters, overlay)
        self.grain = _KERNELS[type(parameters)].grain

    def compute(self, position: int, out: Array) -> None:
        assert out.flags.c_contiguous
        self._kernel.write(self._key, position, out.view(np.uint8))


def _is_scattered(selection: Selection) -> bool:
    count, stride = selection.steps[-1] if selection.indices is None else (selection.width, 1)
    return abs(stride) != 1 or count < _LONG_RUN


def is_one_step(selection: Selection, dtype: DType, parameters: object) -> bool:
    """Returns whether a native result is so little work that a cursor would only slow it down."""
    if selection.size <= SMALL:
        return True
    kernel = _KERNELS[type(parameters)]
    max_size = min(kernel.grain, SMALL_BYTES // dtype.itemsize)
    return kernel.is_quick and selection.size <= max_size and not _is_scattered(selection)


class CpuDevice(Device):
    """Runs Numba kernels on NumPy arrays."""

    name = "cpu"
    priority = 1
    kernels = _DECLARED
    opts_in = ADDITIONS

    def __init__(self, threads: int | None = None, is_embedded: bool = False) -> None:
        self._team = Team(threads or usable_cores())
        self._grains_per_fill = PARTS_PER_THREAD * self._team.size * (_EMBEDDED_STEPS if is_embedded else 1)
        self.description = f"this host, {self._team.size} {'threads' if self._team.size > 1 else 'thread'}"

    def open(self, job: Job) -> Cursor:
        recipe, plan = job.recipe, job.plan
        cursor = (
            _NativeCursor(job) if plan else FRAMEWORKS[recipe.profile].operations[recipe.operation].open(recipe, job)
        )
        if job.selection.size <= SMALL:
            return cursor
        if isinstance(cursor, RisingCursor) and self._team.size > 1:
            cursor.threads = self._team
        if not isinstance(cursor, _NativeCursor | WalkingCursor):
            return cursor
        is_scattered = _is_scattered(job.selection)
        if plan and _KERNELS[type(plan.parameters)].is_quick and not is_scattered:
            return SharedCursor(cursor, self._team, cursor.grain, longest=sys.maxsize)
        grain = min(_SCATTERED_GRAIN, cursor.grain) if is_scattered else cursor.grain
        return SharedCursor(cursor, self._team, grain, longest=grain * self._grains_per_fill)

    def close(self) -> None:
        self._team.close()


def devices(threads: int | None = None, is_embedded: bool = False) -> list[Device]:
    """Returns the one CPU device. This is the backend's entry point."""
    return [CpuDevice(threads, is_embedded)]
