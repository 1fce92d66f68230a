"""Shared memory that counts the slots and the memory which each process of a server has reserved. Linux only."""

from __future__ import annotations

import ctypes
import mmap
import os
import secrets
from collections.abc import MutableSequence
from dataclasses import dataclass
from typing import NamedTuple, cast

_BUDGETS = 2
_WORD = 8

CALLER_COLUMNS = 2**14


class Account(NamedTuple):
    """The counters of one budget. Each process writes only its own share, so none can die while holding a lock."""

    shares: MutableSequence[int]
    process: int
    wanted: MutableSequence[int]
    """The amount that the last refused call asked for, and the time of that refusal in nanoseconds."""

    @classmethod
    def alone(cls) -> Account:
        """Returns an account for a single process, in ordinary memory."""
        return cls([0], 0, [0, 0])


@dataclass(frozen=True)
class Ledger:
    """One process's handle to the shared memory. It can be sent to a child that inherits `descriptor`."""

    name: str
    """The server's replica name, as clients see it."""
    descriptor: int
    processes: int
    process: int = 0

    @classmethod
    def new(cls, processes: int) -> Ledger:
        """Creates the shared memory, with every counter at 0."""
        # conda's Python has no os.memfd_create, and a read-only container no folder for a temporary file.
        descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"tensorgen-ledger", 0)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), f"no shared memory for --processes: {os.strerror(ctypes.get_errno())}")
        os.ftruncate(descriptor, (CALLER_COLUMNS * processes + _BUDGETS * (processes + 2)) * _WORD)
        return cls(secrets.token_hex(8), descriptor, processes)

    def _words(self) -> memoryview:
        return memoryview(mmap.mmap(self.descriptor, 0)).cast("q")

    def callers(self) -> memoryview:
        """Returns the number of slots that each caller holds, in a row of CALLER_COLUMNS for each process."""
        return self._words()[: CALLER_COLUMNS * self.processes]

    def accounts(self) -> list[Account]:
        """Returns the accounts of --max-streams and of --max-memory."""
        words = self._words()[CALLER_COLUMNS * self.processes :]
        length = self.processes + 2
        rows = [cast(MutableSequence[int], words[at : at + length]) for at in range(0, len(words), length)]
        return [Account(row[2:], self.process, row[:2]) for row in rows]

    def clear(self) -> None:
        """Releases everything that this process had reserved. The supervisor calls it when the process has died."""
        for account in self.accounts():
            account.shares[self.process] = 0
        row = self.callers()[CALLER_COLUMNS * self.process :][:CALLER_COLUMNS].cast("B")
        row[:] = bytes(len(row))
