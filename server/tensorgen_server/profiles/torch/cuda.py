"""PyTorch's CUDA numbers, computed on the host. A generator's state is its Philox offset."""

from __future__ import annotations

import functools
import math

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.dtypes import FLOATS, INTEGERS, DType
from tensorgen.values.recipes import Normal, Randperm, Uniform
from tensorgen.values.steps import STEP, Steps, parts
from tensorgen_server.bits.philox import LOW, philox
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.types import Integers, LongWords, Words, signed
from tensorgen_server.cursors.held import Built, shuffle_cursor
from tensorgen_server.cursors.sorting import SORT_BYTES, SPARE_BIT, stable_sort
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.normal.plan import check_no_overflow
from tensorgen_server.profiles.common.casts import span_of, to_float
from tensorgen_server.profiles.common.uniform import converter
from tensorgen_server.profiles.declaration import Framework, Operation
from tensorgen_server.profiles.torch import box_muller, cpu, kernels
from tensorgen_server.profiles.torch.launch import Launch, LaunchCursor, state_at
from tensorgen_server.profiles.torch.normal import bell_of

# log(0.9). Torch sizes its sort keys so that all differ with a probability of 0.9.
_LOG_NO_REPEATS = -0.10536051565782628


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    dtype = recipe.dtype
    if dtype.is_float:
        cpu.check_uniform_bounds(recipe)
        low, high = to_float(recipe.low, dtype), to_float(recipe.high, dtype)
        convert = converter(kernels.cuda_floats, (low, span_of("high", low, high, dtype), low, high), dtype)
        each = 2 if dtype is DType.FLOAT64 else 1
    else:
        each, convert = cpu.integer_rule(recipe)
    launch = Launch(recipe, job.state, each)
    at, of_band = (functools.partial(method, width=each) for method in (launch.words_at, launch.words_of_band))
    return LaunchCursor(job, launch, at, of_band, convert)


def _normal(recipe: Normal, job: Job) -> Cursor:
    check_no_overflow(recipe.mean, recipe.std, None, None, recipe.dtype)
    launch, bell = Launch(recipe, job.state, 1), bell_of(recipe)

    def at(indices: Integers) -> Array:
        values = np.empty((2, indices.size), np.float32)
        pairs = values.view(np.uint8)
        unchecked(box_muller.card_pairs)(launch.words_at(indices, 2), bell, pairs[0], pairs[1])
        chosen: Array = np.where((indices // launch.threads) & 1, values[1], values[0])
        return chosen

    def of_band(band: int, threads: range) -> Array:
        values = np.empty((2, 2, len(threads)), np.float32)
        for words, rows in zip(launch.words_of_band(band, threads, 2), values.view(np.uint8), strict=True):
            box_muller.card_pairs(words, bell, *rows)
        return values.reshape(4, -1)

    return LaunchCursor(job, launch, at, of_band, lambda values, out: np.copyto(out, values))


def _randperm(recipe: Randperm, job: Job) -> Cursor:
    n = recipe.n
    bits = min(64, (math.ceil(n - (6.0 * n * n + 1) / (12 * _LOG_NO_REPEATS)) - 1).bit_length())
    width = 32 if bits <= 32 else 64
    launch = Launch(recipe, job.state, 2, width // 8)
    rule = kernels.Remainders(0, signed(2**width - 1), (2**64 - 1) // (2**width - 1))
    hidden = max(bits - SPARE_BIT, 0)

    def keys_of(items: Array) -> LongWords:
        # Torch flips the top bit of the `width`-bit key, and then sorts as signed if that bit is used. The two cancel.
        keys = np.empty(items.size, np.uint64)
        unchecked(kernels.integers)(launch.words_at(items, 2), rule, 8, keys.view(np.uint8))
        keys &= np.uint64(2**bits - 1)
        return keys

    def settle(places: Integers, items: Words) -> None:
        """Sorts the items at these positions by their complete keys, and shuffles those whose keys are still equal."""
        keys = keys_of(items[places])
        order = np.argsort(keys, kind="stable")
        items[places], keys = items[places[order]], keys[order]
        for key in np.unique(keys[1:][keys[1:] == keys[:-1]]):
            equal = places[keys == key].tolist()
            _shuffle_ties(items[equal[0] : equal[-1] + 1], equal[0], recipe.seed_bits, launch.next_counter)

    def build() -> Steps[Built]:
        """Sorts by the keys' upper bits, with each item packed above them. Few items tie on those bits."""
        packed = np.empty(n, np.uint64)
        for part in parts(n):
            numbers = np.arange(part.start, part.stop, dtype=np.uint64)
            packed[part] = (keys_of(numbers) >> np.uint64(hidden)) | (numbers << np.uint64(SPARE_BIT))
            yield
        packed, _ = yield from stable_sort(packed, np.empty(0, np.uint32), bits - hidden)
        items, start = np.empty(n, np.uint32), 0
        while start < n:
            stop, tied = _unpack(packed, start, items)
            if tied.size:
                settle(tied, items)
            start = stop
            yield
        return items, state_at(launch.next_counter + ceil_div(n, 4))

    return shuffle_cursor(job, recipe.n, build, SORT_BYTES)


def _unpack(packed: LongWords, start: int, items: Words) -> tuple[int, Integers]:
    """Unpacks one step's items, and stops between two keys. Returns where it stopped, and the positions of ties."""
    mask, stop = np.uint64(2**SPARE_BIT - 1), min(start + STEP, packed.size)
    while stop < packed.size and not (packed[stop] ^ packed[stop - 1]) & mask:
        stop += 1
    items[start:stop] = packed[start:stop] >> np.uint64(SPARE_BIT)
    keys = packed[start:stop] & mask
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + start
    return stop, np.union1d(repeats, repeats + 1) if repeats.size else repeats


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
    quirks="The numbers depend on the GPU (`gpu=`) and on the tensor's size, which must be under 2 GiB. Bounds are "
    "rounded to the dtype first. Integer linspace is computed in float32. Normal is not bit-exact.",
)
