"""PyTorch on the CPU: one MT19937 stream for each manual_seed."""

from __future__ import annotations

import struct
from collections.abc import Callable

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import FLOATS, INTEGERS, DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Linspace, Normal, Randperm, Uniform
from tensorgen_server.bits import twisters
from tensorgen_server.bits.states import bad_state
from tensorgen_server.bits.twisters import Twister
from tensorgen_server.compiler.types import signed
from tensorgen_server.cursors.sequential import Source, sequential_cursor
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.bounds import check_in_range, check_ordered, integer_bounds
from tensorgen_server.operations.normal.plan import check_no_overflow
from tensorgen_server.profiles.common.casts import span_of, to_float, working_dtype
from tensorgen_server.profiles.common.fisher_yates import Rule, shuffle_cursor
from tensorgen_server.profiles.common.twister import TwisterSource
from tensorgen_server.profiles.common.two_sided import two_sided_cursor
from tensorgen_server.profiles.common.uniform import Bounds, converter
from tensorgen_server.profiles.declaration import Framework, Operation
from tensorgen_server.profiles.torch import box_muller, kernels
from tensorgen_server.profiles.torch.box_muller import GROUP

_WIDE_SHUFFLE = (2**32 - 1) // 20
_WIDE_SPAN = 2**28
"""From this many values on, an integer takes two words."""

_SPARE = struct.Struct("<d")


class _TorchTwister(Twister):
    """Torch's generator also keeps the unused half of the last Box-Muller pair of a small tensor."""

    spare: float | None = None

    @classmethod
    def of(cls, seed: int, state: bytes | None) -> _TorchTwister:
        window, rest = (state or b"")[: twisters.WINDOW_BYTES], (state or b"")[twisters.WINDOW_BYTES :]
        twister = cls.mt32(seed, window)
        if rest:
            if len(rest) != _SPARE.size or not abs(_SPARE.unpack(rest)[0]) < 10:
                raise bad_state(rest)
            (twister.spare,) = _SPARE.unpack(rest)
        return twister

    def state(self) -> bytes:
        return super().state() + (b"" if self.spare is None else _SPARE.pack(self.spare))


def check_uniform_bounds(recipe: Uniform) -> None:
    """What torch checks of float bounds, on either device."""
    check_in_range("low", recipe.low, recipe.dtype)
    check_in_range("high", recipe.high, recipe.dtype)
    check_ordered(recipe.low, recipe.high)
    if float(recipe.high) - float(recipe.low) > recipe.dtype.max:
        raise InvalidArgument.about("high", recipe.high, f"one whose distance from {recipe.low} fits {recipe.dtype}")


def integer_rule(recipe: Uniform) -> tuple[int, Callable[[Array, Array], None]]:
    """`randint` on either device: the words that an element takes, and `convert(words, out)`."""
    least, span = integer_bounds(recipe.low, recipe.high, recipe.dtype)
    each = 2 if span >= _WIDE_SPAN else 1
    least *= span < 2**64  # for all of int64, torch takes the bits as they are
    rule = kernels.Remainders(least, signed(span), signed((2 ** (32 * each) - 1) // span))
    return each, lambda words, out: kernels.integers(words, rule, out.itemsize, out.view(np.uint8))


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    dtype, twister = recipe.dtype, _TorchTwister.of(recipe.seed, job.state)
    if not dtype.is_float:
        return sequential_cursor(job, TwisterSource(twister, *integer_rule(recipe)))
    check_uniform_bounds(recipe)
    working = working_dtype(dtype)
    low, high = to_float(recipe.low, working), to_float(recipe.high, working)
    bounds = low, span_of("high", low, high, working), to_float(low, dtype), to_float(high, dtype)
    if dtype is DType.FLOAT64:
        return sequential_cursor(job, TwisterSource(twister, 2, converter(kernels.doubles, bounds, dtype)))
    return sequential_cursor(job, _NarrowFloats(twister, bounds, dtype))


class _NarrowFloats(TwisterSource):
    block = step = 2**21  # nothing lies between the twister and the result

    def __init__(self, twister: Twister, bounds: Bounds, dtype: DType) -> None:
        self._twister, self._arguments = twister, (bounds, dtype.code, dtype.itemsize)

    def produce(self, out: Array) -> None:
        kernels.narrow_floats(self._twister.window, *self._arguments, out.view(np.uint8))


def bell_of(recipe: Normal) -> tuple[float, float]:
    """The mean and std, as kernels take them."""
    return float(recipe.mean), float(recipe.std)


class _GroupedNormal(Source):
    """From 16 elements up: groups of 16 fractions make 8 pairs. If the size is no multiple of 16, torch then makes
    the last 16 elements again from fresh words."""

    block = TwisterSource.block

    def __init__(self, recipe: Normal, twister: Twister) -> None:
        self._recipe, self._twister = recipe, twister
        self.draws_per_skip = 2 if recipe.dtype is DType.FLOAT64 else 1
        size, ragged = recipe.size, recipe.size % GROUP
        self._tail = size - GROUP if ragged else size
        self._tail_fraction = size - ragged if recipe.dtype.itemsize == 2 else size  # 16-bit types skip the ragged end
        self._index = self._fraction = 0

    def produce(self, out: Array) -> None:
        while out.size:
            is_tail = self._index >= self._tail
            first = self._index - self._tail if is_tail else self._index % GROUP
            count = out.size if is_tail else min(out.size, self._tail - self._index)
            if first or count < GROUP or is_tail:  # a part of a group, whose words stay the next until it is done
                count, group = min(count, GROUP - first), np.empty(GROUP, out.dtype)
                self._convert(self._twister.peek(GROUP * self.draws_per_skip), group)
                out[:count] = group[first : first + count]
            else:
                count -= count % GROUP
                self._convert(self._twister.draw(count * self.draws_per_skip), out[:count])
                self._fraction += count
            self.skip(count)
            out = out[count:]

    def _convert(self, words: Array, out: Array) -> None:
        recipe = self._recipe
        box_muller.groups(words, bell_of(recipe), recipe.dtype.code, out.itemsize, out.view(np.uint8))

    def skip(self, count: int) -> None:
        self._index += count
        if self._index < self._tail or self._tail == self._recipe.size:
            fraction = self._index - self._index % GROUP
        else:
            fraction = self._tail_fraction + GROUP * (self._index == self._recipe.size)
        self._twister.discard((fraction - self._fraction) * self.draws_per_skip)
        self._fraction = fraction

    def state(self) -> bytes:
        return self._twister.state()


class _PairedNormal(Source):
    """Below 16 elements: one pair at a time in float64, whatever the dtype."""

    def __init__(self, recipe: Normal, twister: _TorchTwister) -> None:
        self._recipe, self._twister = recipe, twister

    def produce(self, out: Array) -> None:
        standard, recipe = np.array([self._next() for _ in range(out.size)]), self._recipe
        out[:] = (standard * recipe.std + recipe.mean).astype(working_dtype(recipe.dtype).dtype)

    def skip(self, count: int) -> None:
        for _ in range(count):
            self._next()

    def _next(self) -> float:
        value, self._twister.spare = self._twister.spare, None
        if value is None:
            value, self._twister.spare = box_muller.lone_pair(self._twister.draw(4))
        return value

    def state(self) -> bytes:
        return self._twister.state()


def _normal(recipe: Normal, job: Job) -> Cursor:
    check_no_overflow(recipe.mean, recipe.std, None, None, recipe.dtype)
    source = _GroupedNormal if recipe.size >= GROUP else _PairedNormal
    return sequential_cursor(job, source(recipe, _TorchTwister.of(recipe.seed, job.state)))


def shuffle_rule(n: int) -> Rule:
    """Torch changes its method where a 32-bit remainder would be too biased."""
    if n < _WIDE_SHUFFLE:
        return Rule(range(n - 1), kernels.narrow_partners)
    return Rule(range(n), kernels.wide_partners, lambda swaps: 2 * swaps)


def _randperm(recipe: Randperm, job: Job) -> Cursor:
    twister = _TorchTwister.of(recipe.seed, job.state)
    return shuffle_cursor(job, shuffle_rule(recipe.n), twister.draw, twister.state)


def linspace_cursor(recipe: Linspace, job: Job, integers_in: DType = DType.FLOAT64) -> Cursor:
    """Fused, except in the 16-bit floats, where every step rounds."""
    arithmetic = recipe.dtype if recipe.dtype.is_float else integers_in
    return two_sided_cursor(recipe, job, arithmetic, fused=arithmetic.itemsize > 2)


TORCH = Framework(
    version="torch 2.13.0, AVX2",
    operations={
        "linspace": Operation(linspace_cursor, FLOATS + INTEGERS),
        "uniform": Operation(_uniform, FLOATS + INTEGERS),
        "randperm": Operation(_randperm, FLOATS + INTEGERS),
        "normal": Operation(_normal, FLOATS),
    },
    quirks="Only the low 32 bits of the seed count. A uniform value that rounds to `high` becomes `low`, and one may "
    "lie below `low`. Integers and shuffles have a modulo bias. Linspace casts its ends first. "
    "Normal is not bit-exact.",
)
