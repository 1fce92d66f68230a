"""Has glibc give back the memory of large requests, which the limits count as free once they are dropped.

gRPC copies a request holding the GIL, which takes several times as long into pages that must be faulted in. So pages
are kept while the budget has room. Without room they cannot be: they grow to over three times a request's size.
"""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Mapping

from tensorgen_server.engine.admission import Limits

LARGE_BYTES = 4 * 2**20
"""More than any response message, whose memory is better kept for the next."""

_ROOM = 2**30
"""More than the heaps of all threads keep between them."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_ROOMY = {_M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 64 * 2**20}  # where glibc's own would settle
_TIGHT = {_M_MMAP_THRESHOLD: LARGE_BYTES, _M_TRIM_THRESHOLD: 6 * LARGE_BYTES}

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


class Heap:
    """Follows the memory budget. Thresholds hold for the whole process, and so are set only in one that is ours."""

    def __init__(self, limits: Limits, owns_process: bool) -> None:
        self._memory, self._owns_process = limits.memory, owns_process
        self._options: Mapping[int, int] = {}
        limits.after_taking_memory.append(self.follow)
        if self._memory.most < _ROOM:
            self._set({_M_ARENA_MAX: 1})  # so that any thread can use what another has freed
        self.follow()

    def follow(self) -> None:
        """To be called whenever much memory may be about to be taken."""
        is_roomy = self._memory.taken + _ROOM <= self._memory.most
        options = _ROOMY if is_roomy else _TIGHT
        if options is not self._options:
            self._options = options
            self._set(options)
            self.trim()

    def _set(self, options: Mapping[int, int]) -> None:
        if _libc is not None and self._owns_process:
            for option, value in options.items():
                _libc.mallopt(option, value)

    def trim(self) -> None:
        """gRPC receives a request as thousands of small blocks, twice over, whose pages stay with threads' heaps."""
        if _libc is not None and self._options is _TIGHT:
            _libc.malloc_trim(0)
