"""A backend with one kernel: uniform int8, uint8, int16 and int32. NumPy stands in for the vendor's library."""

import numpy as np

from tensorgen import DType, Profile
from tensorgen_server.interface import Array, Cursor, Device, IndexedCursor, IntegerRange, Job, Key

_KERNELS = {("uniform", Profile.NATIVE): (DType.INT8, DType.UINT8, DType.INT16, DType.INT32)}
_LOW = 0xFFFFFFFF
_STEP = 2**16  # a few milliseconds of work


def _philox(blocks: Array, key: Key) -> tuple[Array, Array, Array, Array]:
    k0, k1, c2, c3 = key
    a, b, c, d = blocks & _LOW, blocks >> 32, np.full_like(blocks, c2), np.full_like(blocks, c3)
    for number in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        left, right = (k0 + number * 0x9E3779B9) & _LOW, (k1 + number * 0xBB67AE85) & _LOW
        a, b, c, d = (q >> 32) ^ b ^ left, q & _LOW, (p >> 32) ^ d ^ right, p & _LOW
    return a, b, c, d


class _IntegerCursor(IndexedCursor):
    def fill(self, out: Array) -> int:
        return super().fill(out[:_STEP])

    def compute(self, position: int, out: Array) -> None:
        key, bounds, overlay = self.job.native_plan
        assert isinstance(bounds, IntegerRange)  # and in these dtypes, two words for each element
        indices = self.job.selection.flat_indices(position, out.size)
        a, b, c, d = _philox(indices.view(np.uint64) >> 1, key)
        low, high = np.where(indices % 2, (c, d), (a, b))
        out[:] = ((high * bounds.span + ((low * bounds.span) >> 32)) >> 32).astype(np.int64) + bounds.base
        if overlay is not None:
            out.view(f"u{out.itemsize}")[(indices % overlay.stride == 0) & (indices <= overlay.last)] = overlay.pattern


class Xpu(Device):
    name = "xpu:0"
    description = "an example device"
    kernels = _KERNELS

    def open(self, job: Job) -> Cursor:
        return _IntegerCursor(job)


def devices() -> list[Device]:
    """Returns the backend's devices. If this entry point raises, the backend is left out with that reason."""
    return [Xpu()]
