"""Has glibc give back the memory of large requests, which the limits count as free once they are dropped."""

from __future__ import annotations

import ctypes
import platform

LARGE_BYTES = 4 * 2**20
"""More than any response message, whose memory is better kept for the next."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune() -> None:
    """Sets thresholds for the whole process, and so is only for one that is ours."""
    if _libc is not None:
        _libc.mallopt(_M_MMAP_THRESHOLD, LARGE_BYTES)
        _libc.mallopt(_M_TRIM_THRESHOLD, 6 * LARGE_BYTES)


def trim() -> None:
    """gRPC receives a request as thousands of small blocks, twice over, whose pages stay with their threads' heaps."""
    if _libc is not None:
        _libc.malloc_trim(0)
