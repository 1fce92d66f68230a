"""Checks whether an array of any library may be written to."""

from __future__ import annotations

import ctypes
from typing import Any

from tensorgen.values.errors import InvalidArgument

_CAPSULE = b"dltensor_versioned"
_FLAGS_OFFSET = 8 + 2 * ctypes.sizeof(ctypes.c_void_p)  # in DLManagedTensorVersioned
_READ_ONLY_OR_COPIED = 0b11

_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def check_writable(out: Any) -> None:
    """Raises if DLPack marks the array as read-only or a copy, or its CUDA array interface (JAX's) as read-only."""
    _, is_read_only = getattr(out, "__cuda_array_interface__", {}).get("data", (0, False))
    if is_read_only or _flags(out) & _READ_ONLY_OR_COPIED:
        raise InvalidArgument.about("out", type(out), "a writable array, and this one is read-only")


def _flags(out: Any) -> int:
    try:
        capsule = out.__dlpack__(max_version=(1, 0))
    except TypeError:  # before DLPack 1.0, which added the argument and the flags
        return 0
    if not _is_capsule(capsule, _CAPSULE):
        return 0
    return ctypes.c_uint64.from_address(_address_in(capsule, _CAPSULE) + _FLAGS_OFFSET).value
