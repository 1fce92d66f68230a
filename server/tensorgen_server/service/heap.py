"""Has glibc give back the memory of large requests, which the limits count as free once they are dropped.

Faulting those pages in again slows the next large request by a quarter, so they are kept while the budget has room.
"""

from __future__ import annotations

import ctypes
import platform

from tensorgen_server.engine.admission import Limits

LARGE_BYTES = 4 * 2**20
"""More than any response message, whose memory is better kept for the next."""

_ROOM = 2**30
"""More than the heaps of all threads keep between them."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TIGHT = {_M_MMAP_THRESHOLD: LARGE_BYTES, _M_TRIM_THRESHOLD: 6 * LARGE_BYTES}
_ROOMY = {_M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 64 * 2**20}  # where glibc's own would settle

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


class Heap:
    """Follows the memory budget. Thresholds hold for the whole process, and so are set only in one that is ours."""

    def __init__(self, limits: Limits, owns_process: bool) -> None:
        self._memory, self._owns_process, self._is_tight = limits.memory, owns_process, False
        limits.after_taking_memory = self._follow
        self._follow()

    def _follow(self) -> None:
        was_tight, self._is_tight = self._is_tight, self._memory.taken + _ROOM > self._memory.most
        if self._is_tight != was_tight:
            if _libc is not None and self._owns_process:
                for option, value in (_TIGHT if self._is_tight else _ROOMY).items():
                    _libc.mallopt(option, value)
            self.trim()

    def trim(self) -> None:
        """gRPC receives a request as thousands of small blocks, twice over, whose pages stay with threads' heaps."""
        if _libc is not None and self._is_tight:
            _libc.malloc_trim(0)
