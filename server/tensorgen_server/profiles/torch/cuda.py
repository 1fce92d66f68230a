"""PyTorch on a CUDA card, computed on the host. A generator's state is its Philox offset."""

from __future__ import annotations

import functools
import math

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.dtypes import FLOATS, INTEGERS, DType
from tensorgen.values.recipes import Normal, Randperm, Uniform
from tensorgen.values.steps import Steps, parts
from tensorgen_server.bits.philox import LOW, philox
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.types import Integers, Words, signed
from tensorgen_server.cursors.held import Built, shuffle_cursor
from tensorgen_server.cursors.sorting import SORT_BYTES, identity, stable_sort
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.normal.plan import check_no_overflow
from tensorgen_server.profiles.common.casts import span_of, to_float
from tensorgen_server.profiles.common.uniform import converter
from tensorgen_server.profiles.declaration import Framework, Operation
from tensorgen_server.profiles.torch import box_muller, cpu, kernels
from tensorgen_server.profiles.torch.launch import Launch, LaunchCursor, state_at
from tensorgen_server.profiles.torch.normal import bell_of

_LOG_NO_REPEATS = -0.10536051565782628  # of 0.9, the chance that torch wants of no two equal sort keys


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

    def build() -> Steps[Built]:
        keys = np.empty(n, np.uint64)
        for part in parts(n):
            # Torch flips the top bit of the W, and then sorts as signed if that bit counts: the two cancel.
            words = launch.words_at(np.arange(part.start, part.stop, dtype=np.int64), 2)
            unchecked(kernels.integers)(words, rule, 8, keys[part].view(np.uint8))
            keys[part] &= np.uint64(2**bits - 1)
            yield
        keys, items = yield from stable_sort(keys, (yield from identity(n)), bits)
        for part in parts(n):
            stretch = keys[part.start : part.stop + 1]
            for first in (np.flatnonzero(stretch[1:] == stretch[:-1]) + part.start).tolist():
                if first == 0 or keys[first - 1] != keys[first]:
                    end = int(np.searchsorted(keys, keys[first], "right"))
                    _shuffle_ties(items[first:end], first, recipe.seed_bits, launch.next_counter)
            yield
        return items, state_at(launch.next_counter + ceil_div(n, 4))

    return shuffle_cursor(job, recipe.n, build, SORT_BYTES)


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
