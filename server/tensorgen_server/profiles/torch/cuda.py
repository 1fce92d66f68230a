"""PyTorch on a CUDA card, computed on the host. A generator's state is its Philox offset."""

from __future__ import annotations

import functools
import math

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.dtypes import FLOATS, INTEGERS, DType
from tensorgen.values.errors import Unsupported
from tensorgen.values.recipes import Normal, RandomRecipe, Randperm, Uniform
from tensorgen.values.steps import Steps, parts
from tensorgen_server.bits.philox import LOW, philox
from tensorgen_server.bits.states import bad_state
from tensorgen_server.compiler.types import Integers, LongWords, Words, signed
from tensorgen_server.cursors.held import HeldCursor
from tensorgen_server.cursors.mapped import MappedCursor
from tensorgen_server.cursors.sorting import SORT_BYTES, identity, stable_sort
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.bounds import integer_bounds
from tensorgen_server.operations.normal.plan import check_no_overflow
from tensorgen_server.profiles.common.casts import span_of, to_float
from tensorgen_server.profiles.common.uniform import converter
from tensorgen_server.profiles.declaration import Framework, Operation
from tensorgen_server.profiles.torch import cpu, kernels
from tensorgen_server.profiles.torch.box_muller import box_muller

_BLOCK_THREADS = 256
_ONE_LAUNCH = 2**31
_LOG_NO_REPEATS = -0.10536051565782628  # of 0.9, the chance that torch wants of no two equal sort keys
_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)


class _Launch:
    """One kernel launch over a tensor: which words each element gets, and the offset after it."""

    def __init__(self, recipe: RandomRecipe, state: bytes | None, words_each: int, itemsize: int = 0) -> None:
        size, gpu = recipe.size, recipe.gpu
        assert gpu is not None
        if size * max(itemsize, recipe.dtype.itemsize) >= _ONE_LAUNCH:
            expected = "under 2 GiB (sort keys included) in profile torch-cuda: torch splits a larger tensor"
            raise Unsupported.about("n" if isinstance(recipe, Randperm) else "shape", recipe.shape, expected)
        if state and (len(state) != 8 or state[0] % 4):
            raise bad_state(state)
        self._seed, self._per_block = recipe.seed, 4 // words_each
        self._counter = int.from_bytes(state or b"", "little") // 4
        blocks = min(ceil_div(size, _BLOCK_THREADS), gpu.sm_count * (gpu.threads_per_sm // _BLOCK_THREADS))
        self._threads = _BLOCK_THREADS * max(blocks, 1)
        self.next_counter = self._counter + ceil_div(size, self._threads * self._per_block)

    def pairs(self, indices: Integers) -> LongWords:
        """The pair of words in which each element's lie, the first in the upper half."""
        pairs = np.empty(indices.size, np.uint64)
        kernels.thread_words(indices, signed(self._seed), self._counter, self._threads, self._per_block, pairs)
        return pairs

    def is_odd_row(self, indices: Integers) -> Array:
        """Where a thread's element is its second or fourth."""
        return ((indices // self._threads) & 1).astype(bool)

    def bits(self, indices: Integers) -> LongWords:
        """Each element's own word, or pair of words."""
        pairs = self.pairs(indices)
        return pairs if self._per_block == 2 else np.where(self.is_odd_row(indices), pairs & _LOW, pairs >> _HALF)


def _state(counter: int) -> bytes:
    return (4 * counter % 2**64).to_bytes(8, "little")


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    dtype = recipe.dtype
    if dtype.is_float:
        cpu.check_uniform_bounds(recipe)
        low, high = to_float(recipe.low, dtype), to_float(recipe.high, dtype)
        convert = converter(kernels.cuda_floats, (low, span_of("high", low, high, dtype), low, high), dtype)
        is_wide = dtype is DType.FLOAT64
    else:
        least, span = integer_bounds(recipe.low, recipe.high, dtype)
        is_wide = span >= cpu.WIDE_SPAN

        def convert(bits: Array, out: Array, /) -> None:
            cpu.store_integers(bits, least, span, out)

    launch = _Launch(recipe, job.state, 2 if is_wide else 1)
    return MappedCursor(job, lambda indices, out: convert(launch.bits(indices), out), _state(launch.next_counter))


def _normal(recipe: Normal, job: Job) -> Cursor:
    check_no_overflow(recipe.mean, recipe.std, None, None, recipe.dtype)
    launch = _Launch(recipe, job.state, 1)

    def compute(indices: Integers, out: Array) -> None:
        pairs = launch.pairs(indices)
        cosines, sines = (
            (word.astype(np.float32) * np.float32(2.0**-32) + np.float32(2.0**-33)).astype(np.float64)
            for word in (pairs >> _HALF, pairs & _LOW)
        )
        box_muller(cosines, sines)
        cpu.store_normal(np.where(launch.is_odd_row(indices), cosines, sines), recipe, out)

    return MappedCursor(job, compute, _state(launch.next_counter))


def _randperm(recipe: Randperm, job: Job) -> Cursor:
    n = recipe.n
    bits = min(64, (math.ceil(n - (6.0 * n * n + 1) / (12 * _LOG_NO_REPEATS)) - 1).bit_length())
    width = 32 if bits <= 32 else 64
    launch = _Launch(recipe, job.state, 2, width // 8)

    def build() -> Steps[tuple[Array, bytes]]:
        keys = np.empty(n, np.uint64)
        for part in parts(n):
            # Torch flips the top bit of the W, and then sorts as signed if that bit counts: the two cancel.
            drawn = launch.pairs(np.arange(part.start, part.stop, dtype=np.int64))
            keys[part] = (drawn % np.uint64(2**width - 1)) & np.uint64(2**bits - 1)
            yield
        keys, items = yield from stable_sort(keys, (yield from identity(n)), bits)
        for part in parts(n):
            stretch = keys[part.start : part.stop + 1]
            for first in (np.flatnonzero(stretch[1:] == stretch[:-1]) + part.start).tolist():
                if first == 0 or keys[first - 1] != keys[first]:
                    end = int(np.searchsorted(keys, keys[first], "right"))
                    _shuffle_ties(items[first:end], first, recipe.seed, launch.next_counter)
            yield
        return items, _state(launch.next_counter + ceil_div(n, 4))

    return HeldCursor(build(), n, SORT_BYTES, job.selection, job.offset)


def _shuffle_ties(items: Words, thread: int, seed: int, counter: int) -> None:
    steps = range(counter, counter + ceil_div(items.size, 4))
    words = (word & LOW for step in steps for word in philox((step, step >> 32, thread, 0), (seed, seed >> 32)))
    for last, word in zip(range(items.size - 1, 0, -1), words, strict=False):
        other = word % (last + 1)
        items[last], items[other] = items[other], items[last]


TORCH_CUDA = Framework(
    version="torch 2.11.0+cu130",
    operations={
        "linspace": Operation(functools.partial(cpu.linspace_cursor, integers_in=DType.FLOAT32), FLOATS + INTEGERS),
        "uniform": Operation(_uniform, FLOATS + INTEGERS),
        "randperm": Operation(_randperm, FLOATS + INTEGERS),
        "normal": Operation(_normal, (DType.FLOAT32,)),
    },
    quirks="The numbers depend on the card (`gpu=`) and on the tensor's size, which must be under 2 GiB. Bounds are "
    "rounded to the dtype first. Integer linspace is computed in float32. Normal is not bit-exact.",
)
