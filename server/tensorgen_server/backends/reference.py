"""The `numpy` device: the native profile in readable form, and the oracle for every other device."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen_server.backends.abilities import ADDITIONS, native_kernels
from tensorgen_server.interface import Cursor, Device, IndexedCursor, Job
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.common import reference

_BLOCK = 2**14  # keeps NumPy's temporaries in the cache, and a step short


class _ReferenceCursor(IndexedCursor):
    def fill(self, out: Array) -> int:
        return super().fill(out[:_BLOCK])

    def compute(self, position: int, out: Array) -> None:
        key, parameters, overlay = self.job.native_plan
        indices = self.job.selection.flat_indices(position, out.size).view(np.uint64)
        recipe = self.job.recipe
        out[:] = OPERATIONS[recipe.operation].reference.elements(indices, key, parameters, recipe.dtype)
        if overlay is not None:
            reference.overlay(indices, overlay, out)


class ReferenceDevice(Device):
    """Plain vectorised NumPy."""

    name = "numpy"
    description = "the reference, in plain NumPy"
    kernels = native_kernels(OPERATIONS.values())
    opts_in = ADDITIONS

    def open(self, job: Job) -> Cursor:
        return _ReferenceCursor(job)


def devices() -> list[Device]:
    """Returns the reference device. This is the backend's entry point."""
    return [ReferenceDevice()]
