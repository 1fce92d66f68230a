"""Reproduces how a torch CUDA kernel assigns Philox's words to elements.

The tensor is laid out in rows, with one column for each thread of the launch. Each thread computes one Philox block for
every four rows, or for every two if an element takes two words. A band is the rows that share their blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import ceil_div, round_up
from tensorgen.values.errors import Unsupported
from tensorgen.values.positions import bad_state
from tensorgen.values.recipes import RandomRecipe, Randperm
from tensorgen_server.bits.philox import philox
from tensorgen_server.compiler.jit import kernel, unchecked, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Integers, Words, signed
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.cursors.mapped import BLOCK, MappedCursor
from tensorgen_server.interface import Job

_BLOCK_THREADS = 256
_ONE_LAUNCH = 2**31
_LANES = lanes_of(4, 8)
_MIN_ROW = 2**12  # the shortest row that is worth a separate kernel call
_BAND_GRAIN = 2**20  # about one band of a large GPU


class _Layout(NamedTuple):
    seed: int
    counter: int
    threads: int
    reciprocal: int
    """The reciprocal of `threads`, for `Vector.divided`."""
    height: int
    """The number of rows in a band."""


def _block(layout: Any, band: Vector, thread: Vector) -> tuple[Vector, ...]:
    step, key = layout.counter.view(np.uint64) + band, layout.seed.view(np.uint64)
    return philox((step, step >> 32, thread, thread.like(0)), (key, key >> 32))


@vector_loop(lanes=_LANES, variants=(1, 2))
def _scattered(width: int, indices: Column, layout: Any, out: Column) -> None:
    index, divisor = indices.load().to(np.uint32), (layout.threads.to(np.uint32), layout.reciprocal.to(np.uint32))
    row, thread = (part.to(np.uint64) for part in index.divided(*divisor))
    pairs = row >> (layout.height >> 2).view(np.uint64)  # pairs of words that the thread has already used
    a, b, c, d = _block(layout, pairs >> 1, thread)
    first, second = (pairs & 1).equals(0).pick(a, c), (pairs & 1).equals(0).pick(b, d)
    out.store(first.joined(second) if width == 2 else (row & 1).equals(0).pick(first, second).to(np.uint32))


@kernel
def _words_at(indices: Integers, layout: _Layout, width: int, out: Words) -> None:
    _scattered(whole_vectors(indices.size, _LANES), width, indices, layout, out)


@vector_loop(lanes=_LANES, variants=(1, 2))
def _successive(width: int, band: Vector, thread: Vector, layout: Any, rows: Sequence[Column]) -> None:
    a, b, c, d = _block(layout, band.view(np.uint64), rows[0].ramp(thread.view(np.uint64)))
    fields = (a.joined(b), c.joined(d)) if width == 2 else (word.to(np.uint32) for word in (a, b, c, d))
    for row, field in zip(rows[::width], fields, strict=True):
        row.store(field)


@kernel
def _words_of_band(band: int, thread: int, layout: _Layout, width: int, out: Words) -> None:
    count = out.size // 4
    rows = out, out[count:], out[2 * count :], out[3 * count :]
    _successive(whole_vectors(count, _LANES), width, band, thread, layout, rows)


class Launch:
    """One kernel launch over a tensor: which words each element gets, and the counter after it.

    A `width` of 1 asks for each element's word. A `width` of 2 asks for a pair: the element's own two words, or the
    pair that contains its one word.
    """

    def __init__(self, recipe: RandomRecipe, state: bytes | None, words_each: int, itemsize: int = 0) -> None:
        size, gpu = recipe.size, recipe.gpu
        assert gpu is not None
        if size * max(itemsize, recipe.dtype.itemsize) >= _ONE_LAUNCH:
            expected = "under 2 GiB (sort keys included) in profile torch-cuda: torch splits a larger tensor"
            raise Unsupported.about("n" if isinstance(recipe, Randperm) else "shape", recipe.shape, expected)
        if state and (len(state) != 8 or state[0] % 4):
            raise bad_state(state)
        counter = int.from_bytes(state or b"", "little") // 4
        blocks = min(ceil_div(size, _BLOCK_THREADS), gpu.sm_count * (gpu.threads_per_sm // _BLOCK_THREADS))
        self.threads = _BLOCK_THREADS * max(blocks, 1)
        self.height = 4 // words_each
        self._layout = _Layout(
            signed(recipe.seed_bits), counter, self.threads, (2**32 - 1) // self.threads, self.height
        )
        self.next_counter = counter + ceil_div(size, self.threads * self.height)

    def words_at(self, indices: Integers, width: int) -> Words:
        """Returns the words of these elements."""
        padded = np.zeros(round_up(indices.size, _LANES), np.int64)
        padded[: indices.size] = indices
        words = np.empty(padded.size * width, np.uint32)
        unchecked(_words_at)(padded, self._layout, width, words)
        return words[: indices.size * width]

    def words_of_band(self, band: int, threads: range, width: int) -> Array:
        """Returns a band's words for complete thread blocks, with one row for each of a thread's words or pairs."""
        words = np.empty(4 * len(threads), np.uint32)
        _words_of_band(band, threads.start, self._layout, width, words)
        return words.reshape(4 // width, -1)


def state_at(counter: int) -> bytes:
    """Returns a generator's state, which is its Philox offset."""
    return (4 * counter % 2**64).to_bytes(8, "little")


class LaunchCursor(MappedCursor):
    """Computes a long contiguous range band by band, so that each Philox block is computed only once.

    `at(indices)` and each row of `of_band(band, threads)` are intermediate results, called drafts. `store(draft, out)`
    turns a draft into elements.
    """

    def __init__(
        self,
        job: Job,
        launch: Launch,
        at: Callable[[Integers], Array],
        of_band: Callable[[int, range], Array],
        store: Callable[[Array, Array], None],
    ) -> None:
        super().__init__(job, lambda indices, out: store(at(indices), out), state_at(launch.next_counter))
        self._launch = launch
        self._of_band = of_band
        self._store = store
        if job.selection.is_contiguous:
            self.grain = _BAND_GRAIN

    def compute(self, position: int, out: Array) -> None:
        length, height, start = self._launch.threads, self._launch.height, self.job.selection.first + position
        if not (self.job.selection.is_contiguous and _MIN_ROW <= length <= out.size):
            super().compute(position, out)
            return
        for band in range(start // (height * length), ceil_div(start + out.size, height * length)):
            for first in range(0, length, BLOCK):
                corner = band * height * length + first - start
                self._fill(band, range(first, min(first + BLOCK, length)), corner, out)

    def _fill(self, band: int, threads: range, corner: int, out: Array) -> None:
        """Writes these threads' elements that fall inside `out`. `corner` is the offset of their first row in `out`."""
        drafts = None
        for row in range(self._launch.height):
            place = corner + row * self._launch.threads
            begin, end = max(place, 0), min(place + len(threads), out.size)
            if begin < end:
                drafts = self._of_band(band, threads) if drafts is None else drafts
                self._store(drafts[row].reshape(len(threads), -1)[begin - place : end - place].ravel(), out[begin:end])
