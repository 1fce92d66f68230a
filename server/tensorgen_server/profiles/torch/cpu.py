"""PyTorch on the CPU: one MT19937 stream for each manual_seed."""

from __future__ import annotations

import struct

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import round_up
from tensorgen.values.dtypes import FLOATS, INTEGERS, DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Linspace, Normal, Randperm, Uniform
from tensorgen_server.bits import twisters
from tensorgen_server.bits.states import bad_state
from tensorgen_server.bits.twisters import Twister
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
from tensorgen_server.profiles.torch import kernels
from tensorgen_server.profiles.torch.box_muller import box_muller

_WIDE_SHUFFLE = (2**32 - 1) // 20
WIDE_SPAN = 2**28
"""From this many values on, an integer takes two words."""

_SPARE = struct.Struct("<d")
_GROUP = 16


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


def store_integers(bits: Array, least: int, span: int, out: Array) -> None:
    """`randint`: the remainder of the bits. For all of int64, torch takes them as they are."""
    offsets = bits.astype(np.uint64, copy=False)
    out[:] = (offsets if span == 2**64 else offsets % np.uint64(span) + np.uint64(least % 2**64)).view(np.int64)


def _pairs(words: Array) -> Array:
    joined: Array = (words[::2].astype(np.uint64) << np.uint64(32)) | words[1::2]
    return joined


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    dtype, twister = recipe.dtype, _TorchTwister.of(recipe.seed, job.state)
    if not dtype.is_float:
        least, span = integer_bounds(recipe.low, recipe.high, dtype)
        each = 2 if span >= WIDE_SPAN else 1

        def convert(words: Array, out: Array) -> None:
            store_integers(_pairs(words) if each == 2 else words, least, span, out)

        return sequential_cursor(job, TwisterSource(twister, each, convert))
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


def _fractions(words: Array, each: int) -> Array:
    """Torch's uniform values on [0, 1), as float64."""
    digits, bits = (53, _pairs(words)) if each == 2 else (24, words)
    fractions: Array = (bits & bits.dtype.type(2**digits - 1)) * 2.0**-digits
    return fractions


def store_normal(standard: Array, recipe: Normal, out: Array) -> None:
    """Scales in float64, and rounds as torch does."""
    out[:] = (standard * recipe.std + recipe.mean).astype(working_dtype(recipe.dtype).dtype)


class _GroupedNormal(Source):
    """From 16 elements up: groups of 16 fractions make 8 pairs. If the size is no multiple of 16, torch then makes
    the last 16 elements again from fresh words."""

    def __init__(self, recipe: Normal, twister: Twister) -> None:
        self._recipe, self._twister = recipe, twister
        self.draws_per_skip = 2 if recipe.dtype is DType.FLOAT64 else 1
        size, ragged = recipe.size, recipe.size % _GROUP
        self._tail = size - _GROUP if ragged else size
        self._tail_fraction = size - ragged if recipe.dtype.itemsize == 2 else size  # 16-bit types skip the ragged end
        self._index = self._fraction = 0

    def produce(self, out: Array) -> None:
        body = max(min(out.size, self._tail - self._index), 0)
        for part in (out[:body], out[body:]):
            if part.size:
                first = self._index - self._tail if self._index >= self._tail else self._index % _GROUP
                words = self._twister.peek(round_up(first + part.size, _GROUP) * self.draws_per_skip)
                groups = _fractions(words, self.draws_per_skip).reshape(-1, 2, _GROUP // 2)
                radial, turns = 1 - groups[:, 0].ravel(), groups[:, 1].flatten()
                box_muller(radial, turns)
                groups[:, 0], groups[:, 1] = radial.reshape(-1, _GROUP // 2), turns.reshape(-1, _GROUP // 2)
                store_normal(groups.ravel()[first : first + part.size], self._recipe, part)
                self.skip(part.size)

    def skip(self, count: int) -> None:
        self._index += count
        if self._index < self._tail or self._tail == self._recipe.size:
            fraction = self._index - self._index % _GROUP
        else:
            fraction = self._tail_fraction + _GROUP * (self._index == self._recipe.size)
        self._twister.discard((fraction - self._fraction) * self.draws_per_skip)
        self._fraction = fraction

    def state(self) -> bytes:
        return self._twister.state()


class _PairedNormal(Source):
    """Below 16 elements: one pair at a time in float64, whatever the dtype."""

    def __init__(self, recipe: Normal, twister: _TorchTwister) -> None:
        self._recipe, self._twister = recipe, twister

    def produce(self, out: Array) -> None:
        store_normal(np.array([self._next() for _ in range(out.size)]), self._recipe, out)

    def skip(self, count: int) -> None:
        for _ in range(count):
            self._next()

    def _next(self) -> float:
        value, self._twister.spare = self._twister.spare, None
        if value is None:
            fractions = _fractions(self._twister.draw(4), 2)
            turn, radial = fractions[:1], 1 - fractions[1:]
            box_muller(radial, turn)
            value, self._twister.spare = float(radial[0]), float(turn[0])
        return value

    def state(self) -> bytes:
        return self._twister.state()


def _normal(recipe: Normal, job: Job) -> Cursor:
    check_no_overflow(recipe.mean, recipe.std, None, None, recipe.dtype)
    source = _GroupedNormal if recipe.size >= _GROUP else _PairedNormal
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
