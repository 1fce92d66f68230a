"""The `numpy` device: the native profile in readable form, and the oracle for every other device."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen_server.interface import Cursor, Device, IndexedCursor, Job
from tensorgen_server.kernels.parameters import Bell, FloatGrid, Grid, IntegerRange, Segments
from tensorgen_server.kernels.reference import operations
from tensorgen_server.profiles.native.plan import NATIVE_KERNELS

_OPERATIONS: dict[type, Callable[..., Any]] = {
    Segments: operations.linspace,
    FloatGrid: operations.uniform_floats,
    IntegerRange: operations.uniform_integers,
    Grid: operations.randperm,
    Bell: operations.normal,
}

_BLOCK = 2**14  # keeps NumPy's temporaries in the cache, and a step short


class _ReferenceCursor(IndexedCursor):
    def fill(self, out: Array) -> int:
        return super().fill(out[:_BLOCK])

    def compute(self, position: int, out: Array) -> None:
        key, parameters, overlay = self.job.native_plan
        indices = self.job.selection.flat_indices(position, out.size).view(np.uint64)
        out[:] = _OPERATIONS[type(parameters)](indices, key, parameters, self.job.recipe.dtype)
        if overlay is not None:
            operations.overlay(indices, overlay, out)


class ReferenceDevice(Device):
    """Plain vectorised NumPy."""

    name = "numpy"
    description = "the reference, in plain NumPy"
    kernels = NATIVE_KERNELS

    def open(self, job: Job) -> Cursor:
        return _ReferenceCursor(job)


def devices() -> list[Device]:
    """The entry point."""
    return [ReferenceDevice()]
