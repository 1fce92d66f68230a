"""What each process of one server has taken of the limits, in memory that they share. Linux alone."""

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
    """One budget. Each process writes only its own share, so none has a lock to die with."""

    shares: MutableSequence[int]
    process: int
    wanted: MutableSequence[int]
    """How much the last call to be refused asked for, and when, in nanoseconds."""

    @classmethod
    def alone(cls) -> Account:
        """For a budget of one process."""
        return cls([0], 0, [0, 0])


@dataclass(frozen=True)
class Ledger:
    """One process's way to the shared memory. It can be sent to a child that inherits `descriptor`."""

    name: str
    """Of the server, as clients see it."""
    descriptor: int
    processes: int
    process: int = 0

    @classmethod
    def new(cls, processes: int) -> Ledger:
        """With nothing taken."""
        # conda's Python has no os.memfd_create, and a read-only container no folder for a temporary file.
        descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"tensorgen-ledger", 0)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), f"no shared memory for --processes: {os.strerror(ctypes.get_errno())}")
        os.ftruncate(descriptor, (CALLER_COLUMNS * processes + _BUDGETS * (processes + 2)) * _WORD)
        return cls(secrets.token_hex(8), descriptor, processes)

    def _words(self) -> memoryview:
        return memoryview(mmap.mmap(self.descriptor, 0)).cast("q")

    def callers(self) -> memoryview:
        """The slots of each caller, in a row of CALLER_COLUMNS for each process."""
        return self._words()[: CALLER_COLUMNS * self.processes]

    def accounts(self) -> list[Account]:
        """Of the streams and of the memory."""
        words, length = self._words()[CALLER_COLUMNS * self.processes :], self.processes + 2
        rows = [cast(MutableSequence[int], words[at : at + length]) for at in range(0, len(words), length)]
        return [Account(row[2:], self.process, row[:2]) for row in rows]

    def clear(self) -> None:
        """Gives back what this process had, once it has died."""
        for account in self.accounts():
            account.shares[self.process] = 0
        row = self.callers()[CALLER_COLUMNS * self.process :][:CALLER_COLUMNS].cast("B")
        row[:] = bytes(len(row))
