"""The `cpu` device: compiled kernels for the native profile, and the host of every other profile."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Recipe
from tensorgen.values.selection import Selection
from tensorgen_server.backends.threads import SharedCursor, Team, usable_cores
from tensorgen_server.interface import Cursor, Device, IndexedCursor, Job, Plan
from tensorgen_server.kernels import walk
from tensorgen_server.kernels.arrays import Bytes
from tensorgen_server.kernels.compiler.loops import DTYPE_CODES
from tensorgen_server.kernels.native import linspace, normal, randperm, uniform
from tensorgen_server.kernels.parameters import Bell, FloatGrid, Grid, IntegerRange, Key, Segments
from tensorgen_server.profiles.catalog import FRAMEWORKS
from tensorgen_server.profiles.native.plan import NATIVE_KERNELS, key_of, plan_of

_QUICK, _SLOW = 2**19, 2**17
"""The fewest elements worth a thread of their own: some tenths of a millisecond of work."""

_KERNELS: dict[type, tuple[Callable[..., None], int]] = {
    Segments: (linspace.linspace, _QUICK),
    FloatGrid: (uniform.floats, _QUICK),
    IntegerRange: (uniform.integers, _QUICK),
    Grid: (randperm.randperm, 2 * _SLOW),
    Bell: (normal.normal, _SLOW),
}

_DECLARED = dict(NATIVE_KERNELS) | {
    (name, profile): operation.dtypes
    for profile, framework in FRAMEWORKS.items()
    for name, operation in framework.operations.items()
}


class _NativeKernel:
    """A plan's kernel, with all its arguments but the key."""

    def __init__(self, plan: Plan, selection: Selection, dtype: DType) -> None:
        _, self._parameters, self._overlay = plan
        self._kernel, self.grain = _KERNELS[type(plan.parameters)]
        self._walk, self._code, self._itemsize = walk.walk_of(selection), DTYPE_CODES[dtype], dtype.itemsize

    def run(self, key: Key, position: int, out: Bytes) -> None:
        """Fills `out` with the result's elements from `position` on."""
        self._kernel(self._walk, position, key, self._parameters, self._code, self._itemsize, out)
        if self._overlay is not None:
            walk.overlay(self._walk, position, self._overlay, self._itemsize, out)


class Reseedable(_NativeKernel):
    """A checked native tensor that can be written for one seed after another, with no more checks."""

    def __init__(self, recipe: Recipe, selection: Selection) -> None:
        super().__init__(plan_of(recipe), selection, recipe.dtype)
        self._operation = recipe.operation

    def write(self, seed: int, stream: int, out: Bytes) -> None:
        """Fills `out` with the whole result."""
        self.run(key_of(self._operation, seed, stream), 0, out)


class _NativeCursor(IndexedCursor):
    def __init__(self, job: Job, kernel: _NativeKernel) -> None:
        super().__init__(job)
        self._kernel, self._key = kernel, job.native_plan.key

    def compute(self, position: int, out: Array) -> None:
        self._kernel.run(self._key, position, out.view(np.uint8))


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
        cursor: Cursor
        if plan is None:
            cursor, grain = FRAMEWORKS[recipe.profile].operations[recipe.operation].open(recipe, job), _SLOW
        else:
            kernel = _NativeKernel(plan, job.selection, recipe.dtype)
            cursor, grain = _NativeCursor(job, kernel), kernel.grain
        if job.selection.size >= 2 * grain and self._team.size > 1 and isinstance(cursor, IndexedCursor):
            return SharedCursor(cursor, self._team, grain)
        return cursor

    def close(self) -> None:
        self._team.close()


def devices(threads: int | None = None) -> list[Device]:
    """The entry point."""
    return [CpuDevice(threads)]
