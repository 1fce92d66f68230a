"""The `cpu` device: compiled kernels for the native profile, and the host of every other profile."""

from __future__ import annotations

import sys

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.selection import Selection
from tensorgen_server.backends.listing import native_kernels
from tensorgen_server.backends.threads import PARTS_PER_THREAD, SharedCursor, Team, usable_cores
from tensorgen_server.interface import Cursor, Device, IndexedCursor, Job
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.common import walk
from tensorgen_server.profiles.catalog import FRAMEWORKS

# The fewest elements worth a thread of their own, beside each native kernel's figure for long runs.
_FRAMEWORK_GRAIN, _SCATTERED_GRAIN = 2**16, 2**14
_LONG_RUN = 16

_KERNELS = {kind: kernel for operation in OPERATIONS.values() for kind, kernel in operation.cpu.KERNELS.items()}

_DECLARED = dict(native_kernels(OPERATIONS.values())) | {
    (name, profile): operation.dtypes
    for profile, framework in FRAMEWORKS.items()
    for name, operation in framework.operations.items()
}


class _NativeCursor(IndexedCursor):
    def compute(self, position: int, out: Array) -> None:
        job = self.job
        (key, parameters, overlay), dtype, raw = job.native_plan, job.recipe.dtype, out.view(np.uint8)
        path, start = walk.walk_of(job.selection, position, out.size)
        _KERNELS[type(parameters)].function(path, start, key, parameters, dtype.code, dtype.itemsize, raw)
        if overlay is not None:
            walk.overlay(path, start, overlay, dtype.itemsize, raw)


def _is_scattered(selection: Selection) -> bool:
    count, stride = selection.steps[-1]
    return selection.indices is not None or stride != 1 or count < _LONG_RUN


class CpuDevice(Device):
    """Numba over NumPy arrays."""

    name = "cpu"
    priority = 1
    kernels = _DECLARED

    def __init__(self, threads: int | None = None) -> None:
        self._team = Team(threads or usable_cores())
        self.description = f"this host, {self._team.size} thread{'s' * (self._team.size > 1)}"

    def open(self, job: Job) -> Cursor:
        recipe, plan = job.recipe, job.plan
        cursor = (
            _NativeCursor(job) if plan else FRAMEWORKS[recipe.profile].operations[recipe.operation].open(recipe, job)
        )
        if job.selection.size <= _SCATTERED_GRAIN or not isinstance(cursor, IndexedCursor):
            return cursor
        is_scattered = _is_scattered(job.selection)
        if plan and not is_scattered:  # so quick that a whole message is one short step
            return SharedCursor(cursor, self._team, _KERNELS[type(plan.parameters)].grain, longest=sys.maxsize)
        grain = _SCATTERED_GRAIN if is_scattered else _FRAMEWORK_GRAIN
        return SharedCursor(cursor, self._team, grain, longest=grain * PARTS_PER_THREAD * self._team.size)

    def close(self) -> None:
        self._team.close()


def devices(threads: int | None = None) -> list[Device]:
    """The entry point."""
    return [CpuDevice(threads)]
