"""jax.random with the partitionable threefry, as with x64 on exactly for the 64-bit dtypes."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import FLOATS, DType
from tensorgen.values.recipes import RandomRecipe, Randperm, Uniform
from tensorgen.values.steps import Steps, parts
from tensorgen_server.bits.threefry import threefry
from tensorgen_server.compiler.types import Integers, LongWords
from tensorgen_server.cursors.held import HeldCursor
from tensorgen_server.cursors.mapped import MappedCursor
from tensorgen_server.cursors.sorting import SORT_BYTES, identity, stable_sort
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.profiles.common.casts import cast, span_of
from tensorgen_server.profiles.common.uniform import converter
from tensorgen_server.profiles.declaration import Framework, Operation
from tensorgen_server.profiles.jax import kernels


def _key(recipe: RandomRecipe) -> tuple[int, int]:
    return divmod(recipe.seed if recipe.dtype.itemsize == 8 else recipe.seed % 2**32, 2**32)


def _words(key: tuple[int, int], indices: Integers) -> LongWords:
    words = np.empty(indices.size, np.uint64)
    threefry(indices, key, words)
    return words


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    dtype, key = recipe.dtype, _key(recipe)
    low, high = cast("low", recipe.low, dtype), cast("high", recipe.high, dtype)
    convert = converter(kernels.uniform, (low, span_of("high", low, high, dtype), low, high), dtype)
    return MappedCursor(job, lambda indices, out: convert(_words(key, indices), out))


def _permutation(n: int, key: tuple[int, int]) -> Steps[tuple[Array, bytes]]:
    """Sorts by fresh 32-bit keys, in as many rounds as give n**3 combinations."""
    items, keys = (yield from identity(n)), np.empty(n, np.uint64)
    combinations = 1
    while combinations < n**3:
        key, round_key = (divmod(pair, 2**32) for pair in _words(key, np.arange(2, dtype=np.int64)).tolist())
        for part in parts(n):
            halves = _words(round_key, np.arange(part.start, part.stop, dtype=np.int64)).view(np.uint32)
            keys[part] = halves[::2] ^ halves[1::2]
            yield
        keys, items = yield from stable_sort(keys, items, 32)
        combinations *= 2**32 - 1
    return items, b""


def _randperm(recipe: Randperm, job: Job) -> Cursor:
    return HeldCursor(_permutation(recipe.n, _key(recipe)), recipe.n, SORT_BYTES, job.selection, job.offset)


JAX = Framework(
    version="jax 0.10.2, CPU",
    operations={"uniform": Operation(_uniform, FLOATS), "randperm": Operation(_randperm, (DType.INT32, DType.INT64))},
    quirks="64-bit dtypes act as with x64 on; in the others only the low 32 bits of the seed count. Shuffles default "
    "to int32. `high` can appear, and reversed bounds give `low`. Subnormal results are kept, where JAX flushes them. "
    "No generator.",
)
