"""Has glibc give back the memory of large requests, which the limits count as free once they are dropped.

gRPC copies a request holding the GIL, which takes several times as long into pages that must be faulted in. So all
pages are kept while the budget has ample room, though they grow to eight times a request's size. With less room only
those of smaller blocks are kept, and only until calls take that part of --max-memory.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import platform
import threading
from collections.abc import Mapping
from pathlib import Path

from tensorgen_server.engine.admission import Limits

LARGE_BYTES = 4 * 2**20
"""More than any response message, whose memory is better kept for the next."""

_ROOM = 2**30
"""More than the heaps of all threads keep between them."""

_SLACK = 32 * 2**20
"""What a process may have grown by beside --max-memory: the pages of responses and scratch, which it always keeps."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_ROOMY = {_M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 64 * 2**20}  # where glibc's own would settle
_KEEPING = _ROOMY | {_M_MMAP_THRESHOLD: 9 * 2**20}  # larger blocks would leave too many holes to keep
_TIGHT = {_M_MMAP_THRESHOLD: LARGE_BYTES, _M_TRIM_THRESHOLD: 6 * LARGE_BYTES}

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _private_bytes() -> int:
    """The process's resident memory, without that of files."""
    _, resident, shared, *_ = Path("/proc/self/statm").read_bytes().split()
    return (int(resident) - int(shared)) * mmap.PAGESIZE


class Heap:
    """Follows the memory budget. Thresholds hold for the whole process, and so are set only in one that is ours."""

    _at_start = _since_look = 0

    def __init__(self, limits: Limits, owns_process: bool) -> None:
        self._memory, self._processes, self._owns_process = limits.memory, limits.processes, owns_process
        self._options: Mapping[int, int] = {}
        self._lock = threading.Lock()
        limits.after_taking_memory.append(self.follow)
        if self._memory.most < _ROOM:
            self._set({_M_ARENA_MAX: 1})  # so that any thread can use what another has freed
        self._switch(_TIGHT)
        with contextlib.suppress(OSError):
            self._at_start = _private_bytes()
        self.follow()

    def follow(self, taken: int = 0) -> None:
        """To be called whenever memory has been taken, or much may be about to be."""
        self._since_look += taken
        if self._is_roomy():
            self._switch(_ROOMY)
        elif self._since_look > LARGE_BYTES:  # a batch takes a little for each item, and a look costs more than one
            self._since_look = 0
            self._switch(_KEEPING if self._has_room() else _TIGHT)

    def expect_freed(self, held: int = 0) -> None:
        """gRPC receives a request as thousands of small blocks, twice over, whose pages stay with threads' heaps.

        `held` is the size of the request, if it has come whole.
        """
        if not self._is_roomy():
            self._switch(_KEEPING)
            if not self._has_room(held):
                self._switch(_TIGHT)

    def _is_roomy(self) -> bool:
        return self._memory.taken + _ROOM <= self._memory.most

    def _has_room(self, counted: int = 0) -> bool:
        """Whether all that the process has grown by would fit, if calls had yet to use what they have taken."""
        try:
            grown = _private_bytes() - self._at_start - counted
        except OSError:
            return False
        return grown <= (self._memory.most - self._memory.taken) // self._processes + _SLACK

    def _switch(self, options: Mapping[int, int]) -> None:
        if options is self._options:
            return
        with self._lock:
            self._options = options
            self._set(options)
        if _libc is not None and options is _TIGHT:
            _libc.malloc_trim(0)

    def _set(self, options: Mapping[int, int]) -> None:
        if _libc is not None and self._owns_process:
            for option, value in options.items():
                _libc.mallopt(option, value)
