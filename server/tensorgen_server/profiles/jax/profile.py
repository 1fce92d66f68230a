"""jax.random with the partitionable threefry, as with x64 on exactly for the 64-bit dtypes."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import FLOATS, INTEGERS, DType
from tensorgen.values.profiles import Profile
from tensorgen.values.recipes import Normal, RandomRecipe, Randperm, Uniform
from tensorgen.values.steps import Steps, parts
from tensorgen_server.bits.threefry import threefry
from tensorgen_server.compiler.floats import NARROW_FLOATS
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.types import Integers, LongWords, signed
from tensorgen_server.cursors.held import Built, shuffle_cursor
from tensorgen_server.cursors.mapped import MappedCursor
from tensorgen_server.cursors.sorting import SORT_BYTES, SPARE_BIT, identity, stable_sort
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.bounds import integer_bounds
from tensorgen_server.operations.normal.plan import check_no_overflow
from tensorgen_server.profiles.common.casts import cast, span_of, to_float
from tensorgen_server.profiles.common.uniform import Bounds
from tensorgen_server.profiles.declaration import Framework, Operation
from tensorgen_server.profiles.jax import kernels
from tensorgen_server.profiles.jax.kernels import Key


def _key(recipe: RandomRecipe) -> Key:
    """As `JaxKey(seed).data`, which would check the seed again."""
    upper, lower = divmod(recipe.seed, 2**32)
    return upper if recipe.dtype.itemsize == 8 or recipe.profile is Profile.JAX_KEY else 0, lower


def _words(key: Key, indices: Integers) -> LongWords:
    words = np.empty(indices.size, np.uint64)
    unchecked(threefry)(indices, key, words)
    return words


def _split(key: Key) -> list[Key]:
    """As `JaxKey.split`, which has no kernel and would take as long as a small fill."""
    return [divmod(pair, 2**32) for pair in _words(key, np.arange(2, dtype=np.int64)).tolist()]


def _bounds(low: float, high: float, dtype: DType) -> Bounds:
    low, high = cast("low", low, dtype), cast("high", high, dtype)
    return low, span_of("high", low, high, dtype), low, high


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    if not recipe.dtype.is_float:
        return _randint(recipe, job)
    key, bounds = _key(recipe), _bounds(recipe.low, recipe.high, recipe.dtype)

    def compute(indices: Integers, out: Array) -> None:
        unchecked(kernels.uniform)(indices, key, bounds, recipe.dtype.code, out.view(np.uint8))

    return MappedCursor(job, compute)


def _randint(recipe: Uniform, job: Job) -> Cursor:
    (least, span), keys = integer_bounds(recipe.low, recipe.high, recipe.dtype), _split(_key(recipe))
    width = 64 if recipe.dtype is DType.INT64 else 32
    multiplier = (2 ** (width // 2) % span) ** 2 % 2**width % span
    rule = kernels.Remainders(least, signed(span), signed((2**width - 1) // span), signed(multiplier))

    def compute(indices: Integers, out: Array) -> None:
        kernels.integers(_words(keys[0], indices), _words(keys[1], indices), rule, out.itemsize, out.view(np.uint8))

    return MappedCursor(job, compute)


def _normal(recipe: Normal, job: Job) -> Cursor:
    dtype, key = recipe.dtype, _key(recipe)
    check_no_overflow(recipe.mean, recipe.std, None, None, dtype)
    bounds = _bounds(2.0**-dtype.precision - 1, 1, dtype)
    bell = to_float(recipe.mean, dtype) or -0.0, to_float(recipe.std, dtype)  # to add -0.0 is to add nothing

    def compute(indices: Integers, out: Array) -> None:
        unchecked(kernels.normal)(indices, key, bounds, bell, dtype.code, out.view(np.uint8))

    return MappedCursor(job, compute)


def _permutation(n: int, key: Key) -> Steps[Built]:
    """Sorts by fresh 32-bit keys, in as many rounds as give n**3 combinations."""
    items, keys = (yield from identity(n)), np.empty(n, np.uint64)
    combinations = 1
    while combinations < n**3:
        key, round_key = _split(key)
        for part in parts(n):
            words = _words(round_key, np.arange(part.start, part.stop, dtype=np.int64))
            unchecked(kernels.sort_keys)(words, items[part], keys[part])
            yield
        keys, _ = yield from stable_sort(keys, items[:0], 32)
        for part in parts(n):
            np.right_shift(keys[part], np.uint64(SPARE_BIT), out=items[part], casting="unsafe")
            yield
        combinations *= 2**32 - 1
    return items, b""


def _randperm(recipe: Randperm, job: Job) -> Cursor:
    return shuffle_cursor(job, lambda: _permutation(recipe.n, _key(recipe)), SORT_BYTES)


_OPERATIONS = {
    "uniform": Operation(_uniform, (*FLOATS, *INTEGERS, DType.UINT16, DType.UINT32)),
    "randperm": Operation(_randperm, (DType.INT32, DType.INT64)),
    "normal": Operation(_normal, NARROW_FLOATS),
}

JAX = Framework(
    version="jax 0.10.2, CPU",
    operations=_OPERATIONS,
    quirks="64-bit dtypes act as with x64 on; in the others only the low 32 bits of an integer seed count. Shuffles "
    "default to int32. `high` can appear among floats, and their reversed bounds give `low`. Subnormal results are "
    "kept, where JAX flushes them. No generator.",
)

JAX_KEY = Framework(
    version="jax 0.10.2, CPU",
    operations=_OPERATIONS,
    quirks="As `jax`, but the seed is a key's two words, the first above the second.",
)
