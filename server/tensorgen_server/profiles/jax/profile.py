"""`jax.random` with the partitionable threefry. The 64-bit dtypes act as with x64 on, and the others as with it off."""

from __future__ import annotations

from functools import partial

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import FLOATS, DType
from tensorgen.values.recipes import Randperm, Uniform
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
from tensorgen_server.operations.normal import TRUNCATION
from tensorgen_server.profiles.declaration import ALL_INTEGERS, Framework, Operation
from tensorgen_server.profiles.jax import kernels
from tensorgen_server.profiles.jax.distributions import bernoulli, bounds_of, exponential, gumbel, key_of, normal
from tensorgen_server.profiles.jax.kernels import Key


def _words(key: Key, indices: Integers) -> LongWords:
    words = np.empty(indices.size, np.uint64)
    unchecked(threefry)(indices, key, words)
    return words


def _split(key: Key) -> list[Key]:
    """Returns the same as `JaxKey.split`, which is not compiled and would take as long as a small fill."""
    return [divmod(pair, 2**32) for pair in _words(key, np.arange(2, dtype=np.int64)).tolist()]


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    if not recipe.dtype.is_float:
        return _randint(recipe, job)
    key, bounds = key_of(recipe), bounds_of(recipe.low, recipe.high, recipe.dtype)

    def compute(indices: Integers, out: Array) -> None:
        unchecked(kernels.uniform)(indices, key, bounds, recipe.dtype.code, out.view(np.uint8))

    return MappedCursor(job, compute)


def _randint(recipe: Uniform, job: Job) -> Cursor:
    (least, span), keys = integer_bounds(recipe.low, recipe.high, recipe.dtype), _split(key_of(recipe))
    width = 64 if recipe.dtype is DType.INT64 else 32
    multiplier = (2 ** (width // 2) % span) ** 2 % 2**width % span
    rule = kernels.Remainders(least, signed(span), signed((2**width - 1) // span), signed(multiplier))

    def compute(indices: Integers, out: Array) -> None:
        kernels.integers(_words(keys[0], indices), _words(keys[1], indices), rule, out.itemsize, out.view(np.uint8))

    return MappedCursor(job, compute)


def _permutation(n: int, key: Key) -> Steps[Built]:
    """Shuffles by sorting on new random 32-bit keys, in enough rounds to give n**3 combinations."""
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
    return shuffle_cursor(job, recipe.n, lambda: _permutation(recipe.n, key_of(recipe)), SORT_BYTES)


def _operations(functions: kernels.Functions, log_dtypes: tuple[DType, ...]) -> dict[str, Operation]:
    return {
        "uniform": Operation(_uniform, (*FLOATS, *ALL_INTEGERS)),
        "randperm": Operation(_randperm, (DType.INT32, DType.INT64)),
        "normal": Operation(partial(normal, functions), NARROW_FLOATS, (TRUNCATION,)),
        "bernoulli": Operation(bernoulli, (DType.BOOL,)),
        "exponential": Operation(partial(exponential, functions), log_dtypes),
        "gumbel": Operation(partial(gumbel, functions), log_dtypes),
    }


JAX = Framework(
    version="jax 0.10.2, CPU",
    # Before 0.12, float16 exponential and Gumbel values change with the version of jaxlib.
    operations=_operations(kernels.FUNCTIONS_BEFORE_0_12_1, (DType.BFLOAT16, DType.FLOAT32)),
    quirks="The 64-bit dtypes behave as JAX does with x64 enabled. The other dtypes use only the low 32 bits of an "
    "integer seed. Shuffles default to int32. A uniform float can equal `high`, and reversed float bounds give `low`. "
    "Subnormal results are kept, although JAX flushes them to zero. An exponential can be 0. A normal without `low` "
    "can be the dtype's minimum value. Bernoulli rounds `p` to float32. Generators are not supported.",
)

JAX_KEY = Framework(
    version="jax 0.10.2, CPU",
    operations=JAX.operations,
    quirks="The same as `jax`, but the seed holds a key's two words, with the first in its upper 32 bits.",
)

JAX_0_12_1 = Framework(
    version="jax 0.12.2, CPU",
    operations=_operations(kernels.FUNCTIONS_0_12_1, NARROW_FLOATS),
    quirks="The same as `jax`, but with the logarithm and the inverse error function of JAX 0.12.1 and later.",
)

JAX_0_12_1_KEY = Framework(
    version=JAX_0_12_1.version,
    operations=JAX_0_12_1.operations,
    quirks="The same as `jax-0.12.1`, but the seed is a key, as in `jax-key`.",
)
