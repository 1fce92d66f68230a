"""Walks a selection as runs of evenly spaced flat indices, a tile at a time.

A walk is a selection encoded as the one integer array that kernels take. A list of elements is encoded as 0 and then
the indices. A list of rows is the negated row width and then each row's first index. Any other selection is the number
of loops, the first index, and each loop's count and stride, innermost first.
"""

from __future__ import annotations

import functools

import numpy as np

from tensorgen.values.arguments import MAX_ELEMENTS
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.selection import Selection
from tensorgen_server.compiler.jit import helper, kernel, scratch
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.operations.common.constants import Overlay

TILE = 1024
"""The number of elements processed at once. Every intermediate array then fits in the L1 cache."""

_MAX_LOOPS = 32
_LOOPS, _FIRST, _COUNT, _STRIDE = range(4)


@functools.lru_cache(maxsize=256)
def _strided_walk(first: int, steps: tuple[tuple[int, int], ...]) -> Integers:
    return np.array([len(steps), first, *(number for step in reversed(steps) for number in step)], np.int64)


EVERY_INDEX = _strided_walk(0, ((MAX_ELEMENTS, 1),))


def walk_of(selection: Selection, position: int, count: int) -> tuple[Integers, int]:
    """Returns a walk that covers `count` positions, and the offset at which they start in it.

    For a list of indices, it copies only the part that is needed.
    """
    if selection.is_contiguous:
        return EVERY_INDEX, selection.first + position
    if selection.indices is None:
        return _strided_walk(selection.first, selection.steps), position
    width = selection.width
    if width <= 1:
        return np.concatenate((np.zeros(1, np.int64), selection.indices[position : position + count])), 0
    first, place = divmod(position, width)
    return np.concatenate(([-width], selection.indices[first : ceil_div(position + count, width)] * width)), place


def indices_of(selection: Selection, position: int, count: int) -> Integers:
    """Returns the same as `selection.flat_indices`, in a time that does not grow with the number of axes."""
    indices = np.empty(count, np.int64)
    write_indices(*walk_of(selection, position, count), indices)
    return indices


@helper
def contiguous_start(walk: Integers) -> int:
    """Returns the first flat index of a contiguous walk, or -1 for any other."""
    return int(walk[_FIRST]) if walk[_LOOPS] == 1 and walk[_STRIDE] == 1 else -1


@helper
def run_shape(walk: Integers) -> tuple[int, int]:
    """Returns the length of a complete run, and the stride between its indices."""
    loops = walk[_LOOPS]
    return (walk[_COUNT], walk[_STRIDE]) if loops > 0 else (max(-loops, 1), 1)


@helper
def _runs_of_rows(walk: Integers, position: int, count: int, starts: Integers, lengths: Integers) -> int:
    width, runs = -walk[_LOOPS], 0
    row, place = divmod(position, width)
    while count:
        starts[runs], lengths[runs] = walk[_FIRST + row + runs] + place, min(count, width - place)
        count, place, runs = count - lengths[runs], 0, runs + 1
    return runs


@helper
def find_runs(walk: Integers, position: int, count: int, starts: Integers, lengths: Integers) -> int:
    """Writes the first index and the length of each run among `count` positions, and returns the number of runs."""
    loops = walk[_LOOPS]
    if loops == 0:
        for run in range(count):
            starts[run], lengths[run] = walk[_FIRST + position + run], 1
        return count
    if loops < 0:
        return _runs_of_rows(walk, position, count, starts, lengths)
    places = scratch(_MAX_LOOPS, np.int64)
    index = walk[_FIRST]
    for loop in range(loops):
        position, places[loop] = divmod(position, walk[_COUNT + 2 * loop])
        index += places[loop] * walk[_STRIDE + 2 * loop]
    width, stride = walk[_COUNT], walk[_STRIDE]
    place, runs = places[0], 0
    while True:
        taken = min(count, width - place)
        starts[runs], lengths[runs] = index, taken
        runs += 1
        count -= taken
        if count == 0:
            return runs
        index -= place * stride
        place = 0
        for loop in range(1, loops):
            places[loop] += 1
            index += walk[_STRIDE + 2 * loop]
            if places[loop] < walk[_COUNT + 2 * loop]:
                break
            index -= places[loop] * walk[_STRIDE + 2 * loop]
            places[loop] = 0


@helper
def tile_indices(walk: Integers, position: int, count: int, out: Integers) -> None:
    """Writes the flat index of each position of a tile."""
    starts, lengths = scratch(TILE, np.int64), scratch(TILE, np.int64)
    runs = find_runs(walk, position, count, starts, lengths)
    if runs == count:
        for run in range(runs):
            out[run] = starts[run]
        return
    _, step = run_shape(walk)
    for run in range(runs):
        index = starts[run]
        for place in range(lengths[run]):
            out[place] = index
            index += step
        out = out[lengths[run] :]


@kernel
def write_indices(walk: Integers, position: int, out: Integers) -> None:
    """Writes the flat index of each position."""
    for done in range(0, out.size, TILE):
        tile_indices(walk, position + done, min(TILE, out.size - done), out[done:])


@kernel
def overlay(walk: Integers, position: int, diagonal: Overlay, itemsize: int, out: Bytes) -> None:
    """Sets the positions that lie on a diagonal."""
    starts, lengths = scratch(TILE, np.int64), scratch(TILE, np.int64)
    _, step = run_shape(walk)
    size, at = out.size // itemsize, 0
    for done in range(0, size, TILE):
        for run in range(find_runs(walk, position + done, min(TILE, size - done), starts, lengths)):
            place = 0
            while place < lengths[run]:
                index = starts[run] + place * step
                gap = -index % diagonal.stride
                if gap == 0 and index <= diagonal.last:
                    for byte in range(itemsize):
                        out[(at + place) * itemsize + byte] = diagonal.pattern >> (8 * byte)
                place += min(gap, TILE) if gap and step == 1 else 1
            at += lengths[run]
