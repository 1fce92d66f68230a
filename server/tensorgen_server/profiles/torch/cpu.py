"""PyTorch on the CPU: one MT19937 stream for each manual_seed."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import FLOATS, INTEGERS, DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Bernoulli, Exponential, Linspace, Randperm, Uniform
from tensorgen_server.bits.twisters import SpareTwister, Twister
from tensorgen_server.compiler.types import signed
from tensorgen_server.cursors.sequential import sequential_cursor
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.bounds import check_in_range, check_ordered, check_spread, integer_bounds
from tensorgen_server.operations.normal import TRUNCATION
from tensorgen_server.profiles.common.casts import span_of, to_float, working_dtype
from tensorgen_server.profiles.common.fisher_yates import Rule, fisher_yates_cursor
from tensorgen_server.profiles.common.twister import EvenSource, TwisterSource
from tensorgen_server.profiles.common.two_sided import two_sided_cursor
from tensorgen_server.profiles.common.uniform import UNIT_BOUNDS, Bounds, converter
from tensorgen_server.profiles.declaration import Framework, Operation
from tensorgen_server.profiles.torch import box_muller, cephes, kernels
from tensorgen_server.profiles.torch.exponential import exponential_source
from tensorgen_server.profiles.torch.multinomial import multinomial_cursor
from tensorgen_server.profiles.torch.normal import normal_cursor

_WIDE_SHUFFLE = (2**32 - 1) // 20
_WIDE_SPAN = 2**28
"""An integer takes two words if its range has at least this many values."""
_EXPONENTIAL_REACH = 37


def check_uniform_bounds(recipe: Uniform) -> None:
    """Checks float bounds as torch does, on both the CPU and CUDA."""
    check_in_range("low", recipe.low, recipe.dtype)
    check_in_range("high", recipe.high, recipe.dtype)
    check_ordered(recipe.low, recipe.high)
    if float(recipe.high) - float(recipe.low) > recipe.dtype.max:
        raise InvalidArgument.about("high", recipe.high, f"one whose distance from {recipe.low} fits {recipe.dtype}")


def integer_rule(recipe: Uniform) -> tuple[int, Callable[[Array, Array], None]]:
    """Returns the number of words per element and `convert(words, out)` for `randint`, on both the CPU and CUDA."""
    least, span = integer_bounds(recipe.low, recipe.high, recipe.dtype)
    each = 2 if span >= _WIDE_SPAN else 1
    if span == 2**64:  # for the full range of int64, torch uses the bits unchanged
        least = 0
    rule = kernels.Remainders(least, signed(span), signed((2 ** (32 * each) - 1) // span))
    return each, lambda words, out: kernels.integers(words, rule, out.itemsize, out.view(np.uint8))


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    dtype, twister = recipe.dtype, SpareTwister.of(recipe.seed, job.state)
    if not dtype.is_float:
        return sequential_cursor(job, TwisterSource(twister, *integer_rule(recipe)))
    check_uniform_bounds(recipe)
    working = working_dtype(dtype)
    low, high = to_float(recipe.low, working), to_float(recipe.high, working)
    bounds = low, span_of("high", low, high, working), to_float(low, dtype), to_float(high, dtype)
    if dtype is DType.FLOAT64:
        return sequential_cursor(job, TwisterSource(twister, 2, converter(kernels.doubles, bounds, dtype)))
    return sequential_cursor(job, _NarrowFloats(twister, bounds, dtype))


class _NarrowFloats(EvenSource):
    words_each = 1
    block = 2**26  # large, because there is no intermediate buffer
    step = 2**20

    def __init__(self, twister: Twister, bounds: Bounds, dtype: DType) -> None:
        self.bits = twister
        self._arguments = (bounds, dtype.code, dtype.itemsize)

    def produce(self, out: Array) -> None:
        kernels.narrow_floats(self.bits.window, *self._arguments, out.view(np.uint8))


def shuffle_rule(n: int) -> Rule:
    """Returns torch's rule for a shuffle of n. Torch switches methods where a 32-bit remainder would be too biased."""
    if n < _WIDE_SHUFFLE:
        return Rule(range(n - 1), kernels.narrow_partners)
    return Rule(range(n), kernels.wide_partners, lambda swaps: 2 * swaps)


def _randperm(recipe: Randperm, job: Job) -> Cursor:
    rule = shuffle_rule(recipe.n)
    return fisher_yates_cursor(job, recipe.n, rule, lambda: SpareTwister.of(recipe.seed, job.state), SpareTwister.state)


def _bernoulli(recipe: Bernoulli, job: Job) -> Cursor:
    def convert(words: Array, out: Array) -> None:
        fractions = np.empty(out.size)
        converter(kernels.doubles, UNIT_BOUNDS, DType.FLOAT64)(words, fractions)
        out[:] = fractions < recipe.p

    return sequential_cursor(job, TwisterSource(SpareTwister.of(recipe.seed, job.state), 2, convert))


def _exponential(recipe: Exponential, job: Job) -> Cursor:
    check_spread(0, recipe.scale, _EXPONENTIAL_REACH, recipe.dtype)
    return sequential_cursor(
        job, exponential_source(SpareTwister.of(recipe.seed, job.state), recipe.scale, recipe.dtype)
    )


def linspace_cursor(recipe: Linspace, job: Job, integers_in: DType = DType.FLOAT64) -> Cursor:
    """Returns a cursor on torch's linspace. It uses fused multiply-adds, but in 16-bit floats every step rounds."""
    arithmetic = recipe.dtype if recipe.dtype.is_float else integers_in
    return two_sided_cursor(recipe, job, arithmetic, fused=arithmetic.itemsize > 2)


_COMMON = {
    "linspace": Operation(linspace_cursor, FLOATS + INTEGERS),
    "uniform": Operation(_uniform, FLOATS + INTEGERS),
    "randperm": Operation(_randperm, FLOATS + INTEGERS),
}

TORCH_EXACT = Framework(
    version="torch 2.13.0, AVX2",
    operations=_COMMON
    | {
        "normal": Operation(functools.partial(normal_cursor, cephes.groups), FLOATS, (TRUNCATION,)),
        "bernoulli": Operation(_bernoulli, (DType.BOOL, *FLOATS, *INTEGERS)),
        "choice": Operation(multinomial_cursor, (DType.INT64,)),
        "exponential": Operation(_exponential, FLOATS),
    },
    quirks="Only the low 32 bits of the seed are used. A uniform value that rounds to `high` is replaced by `low`, "
    "and a value can be below `low`. Integers and shuffles have a modulo bias. Linspace casts its endpoints to the "
    "dtype first. The bounds of a truncated normal must contain more than 0.3 of its probability mass. float64 normal "
    "is not bit-exact. Choice uses a different algorithm for one sample than for several. A float16 exponential can "
    "be 0.",
)

TORCH = Framework(
    version="torch 2.13.0, AVX2",
    operations=_COMMON | {"normal": Operation(functools.partial(normal_cursor, box_muller.groups), FLOATS)},
    quirks="The same as `torch-exact`, but normal is not bit-exact in any dtype.",
)
