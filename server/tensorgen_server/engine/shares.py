"""Counts the slots of each caller, across all the processes of a server."""

from __future__ import annotations

import zlib

import numpy as np

from tensorgen.values.locks import Lock
from tensorgen_server.engine.ledger import CALLER_COLUMNS, Ledger


def column_of(caller: str) -> int:
    """Returns a caller's column in the table. Callers with the same column count as one."""
    return zlib.crc32(caller.encode()) % CALLER_COLUMNS


class Shares:
    """A table with a row for each process, which only that process writes, and a column for each caller."""

    def __init__(self, slots: int, ledger: Ledger | None) -> None:
        self._slots = slots
        self._table = ledger.callers() if ledger else memoryview(bytearray(8 * CALLER_COLUMNS)).cast("q")
        self._own_row = CALLER_COLUMNS * (ledger.process if ledger else 0)
        self._lock = Lock()

    def adjust(self, caller: int, change: int) -> None:
        """Counts a slot that a caller has taken or released."""
        with self._lock.current:
            self._table[self._own_row + caller] += change

    def held(self, caller: int) -> int:
        """Returns the number of slots that a caller holds."""
        return sum(self._table[caller::CALLER_COLUMNS])

    def is_owed_a_slot(self, caller: int) -> bool:
        """Returns whether one more slot would be within the caller's equal share of a full server."""
        held = self.held(caller)
        wanted = held + 1
        if 2 * wanted > self._slots:
            return False
        callers = int(np.count_nonzero(np.asarray(self._table).reshape(-1, CALLER_COLUMNS).any(axis=0)))
        return wanted * (callers if held else callers + 1) <= self._slots
