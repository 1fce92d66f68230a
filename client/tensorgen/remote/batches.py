"""Splits a batch into calls that a server accepts. No I/O happens here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tensorgen.arrays.results import BatchResult
from tensorgen.remote.transfer import Transfer, list_bytes
from tensorgen.values.errors import TensorgenError
from tensorgen.values.requests import MAX_BATCH, Request

_MAX_LIST_BYTES = 4_000_000
"""The maximum bytes of weights and sizes in one call, so that they fit the server's flow-control window."""


class Batches:
    """Yields the transfer and the buffer of each call. If a call fails, pass its error to `fail`."""

    def __init__(self, requests: Sequence[Request], result: BatchResult) -> None:
        self._requests, self._result = requests, result
        self._first = self._end = 0
        self._max_count = MAX_BATCH

    def __iter__(self) -> Iterator[tuple[Transfer, NDArray[np.uint8]]]:
        offsets = self._result.offsets
        while self._end < len(self._requests):
            self._first = self._end
            self._end = self._next_end()
            buffer = self._result.buffer[offsets[self._first] : offsets[self._end]]
            yield Transfer.of_batch(self._requests[self._first : self._end], buffer.size), buffer

    def _next_end(self) -> int:
        requests, first = self._requests, self._first
        end, nbytes = min(first + self._max_count, len(requests)), list_bytes(requests[first])
        for at in range(first + 1, end):
            added = list_bytes(requests[at])
            if added and requests[at].family() != requests[at - 1].family():  # one family sends its lists once
                nbytes += added
                if nbytes > _MAX_LIST_BYTES:
                    return at
        return end

    def fail(self, error: TensorgenError) -> None:
        """Splits the latest call in half if it was too large. Raises any other error, with its batch position."""
        count = self._end - self._first
        if error.field != "max_request_bytes" or count == 1:
            raise (error if error.position is None else error.in_batch(self._first + error.position)) from None
        self._max_count, self._end = count // 2, self._first
