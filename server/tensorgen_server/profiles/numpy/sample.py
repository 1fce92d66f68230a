"""`Generator.choice(n, count, replace=False)`, in steps. NumPy's own method would block a worker for seconds."""

from __future__ import annotations

import numpy as np

from tensorgen.values.steps import Steps, parts
from tensorgen_server.bits.pcg import Pcg
from tensorgen_server.compiler.jit import kernel, multiply_high
from tensorgen_server.compiler.types import Integers, Words
from tensorgen_server.cursors.held import Built, HeldCursor, Holding
from tensorgen_server.cursors.sorting import identity
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.profiles.common.fisher_yates import swap

_FLOYD_BYTES = 28
"""The memory for each element: the result, two slots of a hash table, and its entry in the shuffle."""


def sample_cursor(n: int, pcg: Pcg, job: Job) -> Cursor:
    """Returns the cursor.

    For a large sample of a large n, NumPy shuffles the end of the range. Otherwise it uses Floyd's algorithm.
    """
    count = job.recipe.size
    if n > 10_000 and count > n // 50:
        return HeldCursor(Holding(lambda: _tail(n, count, pcg.copy())), n, 4, job.selection, job.offset)
    return HeldCursor(Holding(lambda: _floyd(n, count, pcg.copy())), count, _FLOYD_BYTES, job.selection, job.offset)


def _shuffled_end(n: int, count: int, pcg: Pcg) -> Steps[Words]:
    """Returns the last `count` items of a shuffle of n. The shuffle runs from the end, and stops once it has those."""
    items = yield from identity(n)
    for part in parts(min(count, max(n - 1, 0))):
        partners = pcg.generator.integers(np.arange(n - part.start, n - part.stop, -1))
        swap(items, n - 1 - part.start, -1, partners.astype(np.uint32))
        yield
    return items[n - count :]


def _tail(n: int, count: int, pcg: Pcg) -> Steps[Built]:
    items = yield from _shuffled_end(n, count, pcg)
    return items, pcg.state()


def _floyd(n: int, count: int, pcg: Pcg) -> Steps[Built]:
    drawn, table = np.empty(count, np.int64), np.zeros(2 * count, np.int64)
    for part in parts(count):
        first = n - count + part.start
        drawn[part] = pcg.generator.integers(first + np.arange(part.stop - part.start), endpoint=True)
        _replace_repeats(first, table, drawn[part])
        yield
    order = yield from _shuffled_end(count, count, pcg)
    del table
    result = np.empty(count, np.int64)
    for part in parts(count):
        result[part] = drawn[order[part]]
        yield
    return result, pcg.state()


@kernel
def _replace_repeats(first: int, table: Integers, drawn: Integers) -> None:
    """Replaces each repeated index with its draw's upper bound. The hash table stores each index plus one."""
    for at in range(drawn.size):
        for index in (drawn[at], first + at):
            slot = np.int64(multiply_high(np.uint64(index) * np.uint64(0x9E3779B97F4A7C15), table.size))
            while table[slot] and table[slot] != index + 1:
                slot = np.int64((slot + 1) % table.size)
            if not table[slot]:
                table[slot], drawn[at] = index + 1, index
                break
