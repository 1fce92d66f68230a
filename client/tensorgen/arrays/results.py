"""Provides the array that a result is written to, which is either new or the caller's `out`."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensorgen.arrays.interop import check_has_memory, from_torch, is_torch, note_write
from tensorgen.arrays.memory import available_memory
from tensorgen.values.arguments import Array
from tensorgen.values.errors import InvalidArgument, ResourceExhausted
from tensorgen.values.requests import ALIGNMENT, Request, padded

_ALWAYS_FITS = 64 * 2**20
_DLPACK_HOST = (1, 3)  # ordinary and pinned memory


def allocate(nbytes: int) -> NDArray[np.uint8]:
    """Returns aligned, uninitialised bytes. Raises ResourceExhausted if this process cannot hold them."""
    if nbytes <= _ALWAYS_FITS or nbytes <= available_memory():
        try:
            block = np.empty(nbytes + ALIGNMENT, np.uint8)
        except MemoryError:
            pass
        else:
            first = ctypes.c_char.from_buffer(block)  # type: ignore[arg-type, unused-ignore]  # a Buffer from 3.12 on
            start = -ctypes.addressof(first) % ALIGNMENT
            return block[start : start + nbytes]
    raise ResourceExhausted(
        f"the result takes {nbytes:,} bytes and this process cannot have them ({available_memory():,} are free): "
        "take a part with select=, or use stream() or lazy()",
        field="shape",
    )


def _shaped(request: Request, buffer: NDArray[np.uint8], offset: int = 0) -> Array:
    try:
        return np.ndarray(request.selection.shape, request.recipe.dtype.dtype, buffer, offset)
    except ValueError:  # an empty shape whose other axes overflow NumPy's strides
        raise InvalidArgument.about("shape", request.selection.shape, "one that a NumPy array can have") from None


def is_on_device(out: Any) -> bool:
    """Returns whether the array is in an accelerator's memory."""
    if out is None or isinstance(out, np.ndarray) or not hasattr(out, "__dlpack_device__"):
        return False
    try:
        return out.__dlpack_device__()[0] not in _DLPACK_HOST
    except Exception:  # such as on torch's meta device, which has no memory; a wrapper may raise anything
        if is_torch(out) and not out.is_meta:
            check_has_memory(out)
        device = str(getattr(out, "device", type(out)))
        raise InvalidArgument.about("out.device", device, "one whose arrays have memory to fill") from None


def check_out(request: Request, shape: Sequence[int], dtype: object) -> None:
    """Checks the shape and dtype of a caller's array."""
    if tuple(shape) != request.selection.shape:
        raise InvalidArgument.about("out.shape", tuple(shape), f"{request.selection.shape}, the result's shape")
    if dtype != request.recipe.dtype.dtype:
        raise InvalidArgument.about("out.dtype", str(dtype), f"{request.recipe.dtype}, or a dtype= that matches out")


class Result:
    """Pairs a contiguous `buffer` to fill with the array that the caller will get."""

    def __init__(self, request: Request, out: Any = None) -> None:
        self._strided: Array | None = None
        if out is None:
            self.buffer = allocate(request.nbytes)
            self._value: Array = _shaped(request, self.buffer)
            return
        array = _as_host_array(out)
        check_out(request, array.shape, array.dtype)
        if _overlaps_itself(array):
            raise InvalidArgument.about("out.strides", array.strides, "elements that do not share memory")
        note_write(out)
        self._value = out
        if array.flags.c_contiguous and array.flags.aligned:
            self.buffer = array.reshape(-1).view(np.uint8)
        else:
            self.buffer, self._strided = allocate(request.nbytes), array

    def finish(self) -> Array:
        """Returns the result after the buffer has been filled. If the caller gave `out`, it returns that object."""
        if self._strided is not None:
            self._strided[...] = self.buffer.view(self._strided.dtype).reshape(self._strided.shape)
        return self._value


def _overlaps_itself(array: Array) -> bool:
    """Returns whether two elements share memory.

    An overlap depends only on the difference of two indices. So for each axis it is enough to compare index 0 with
    the later indices, with all earlier axes at 0.
    """
    if array.flags.forc:
        return False
    blocks = (array[(0,) * axis] for axis in range(array.ndim))
    return any(np.shares_memory(block[:1], block[1:]) for block in blocks)


def _as_host_array(out: Any) -> Array:
    if is_on_device(out):
        raise InvalidArgument.about("out", type(out), "an array in host memory: only LocalClient fills one on a GPU")
    if is_torch(out):
        return from_torch(out)
    if not isinstance(out, np.ndarray):
        raise InvalidArgument.about("out", type(out), "a NumPy array or a torch tensor")
    if not out.flags.writeable:
        raise InvalidArgument.about("out.flags.writeable", False, "a writable array")
    return np.asarray(out)


class BatchResult:
    """Holds one buffer with the layout of the Batch call's stream, and the arrays that are views of it."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self.offsets = list(itertools.accumulate([padded(request.nbytes) for request in requests], initial=0))
        self.buffer = allocate(self.offsets[-1])
        self.arrays = [_shaped(request, self.buffer, at) for request, at in zip(requests, self.offsets, strict=False)]
