"""The sources for NumPy's Generator and RandomState. None draws words in advance, so chunking changes no value."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array, Number
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.dtypes import DType
from tensorgen.values.profiles import Profile
from tensorgen.values.recipes import Normal, RandomRecipe
from tensorgen_server.bits.pcg import Pcg
from tensorgen_server.bits.twisters import SpareTwister, Twister
from tensorgen_server.compiler.jit import unchecked
from tensorgen_server.compiler.types import signed
from tensorgen_server.cursors.sources import Source
from tensorgen_server.interface import Job
from tensorgen_server.operations.common.bounds import integer_bounds
from tensorgen_server.profiles.common.twister import EvenSource
from tensorgen_server.profiles.numpy import kernels


def bits_of(recipe: RandomRecipe, job: Job) -> Pcg | SpareTwister:
    """Returns the generator of either profile, at the job's position."""
    return Pcg(recipe.seed, job.state) if recipe.profile is Profile.NUMPY else SpareTwister.of(recipe.seed, job.state)


class PcgFloats(Source[Pcg]):
    """`Generator.random` and `uniform`."""

    can_jump = True
    min_jump = 2**11
    step = 2**18

    def __init__(self, pcg: Pcg, dtype: DType = DType.FLOAT64, low: float = 0, span: float = 1) -> None:
        self.bits = pcg
        self._dtype = dtype
        self._low = low
        self._span = span

    def produce(self, out: Array) -> None:
        self.bits.generator.random(out=out, dtype=out.dtype)
        if (self._low, self._span) != (0, 1):
            kernels.stretch(out, self._low, self._span)

    def skip(self, count: int) -> None:
        (self.bits.jump if self._dtype is DType.FLOAT64 else self.bits.jump_halves)(count)


class LegacyFloats(EvenSource):
    """`RandomState.random` and `uniform`."""

    words_each = 2

    def __init__(self, twister: Twister, low: float = 0.0, span: float = 1.0) -> None:
        self.bits = twister
        self._low = low
        self._span = span

    def produce(self, out: Array) -> None:
        unchecked(kernels.legacy_uniform)(self.bits.window, self._low, self._span, out)


class Ziggurat(Source[Pcg]):
    """`Generator.normal`. In float32 it is `standard_normal` times the std, plus the mean if that is not 0."""

    def __init__(self, recipe: Normal, pcg: Pcg) -> None:
        self.bits = pcg
        self.dtype = recipe.dtype.dtype
        self._mean = recipe.mean
        self._std = recipe.std

    def produce(self, out: Array) -> None:
        self.bits.generator.standard_normal(out=out, dtype=out.dtype)
        if (self._mean, self._std) == (0, 1):
            return
        if out.dtype == np.float64:
            kernels.stretch(out, self._mean, self._std)
        else:
            out *= np.float32(self._std)
            out += np.float32(self._mean or -0.0)


class Polar(Source[SpareTwister]):
    """`RandomState.normal`, which makes pairs of values and saves an unused one for the next call."""

    pairs_of = staticmethod(kernels.polar_pairs)

    def __init__(self, recipe: Normal, twister: SpareTwister) -> None:
        self.bits = twister
        self.dtype = recipe.dtype.dtype
        self._mean = recipe.mean
        self._std = recipe.std

    def produce(self, out: Array) -> None:
        values, done = np.empty(out.size + 1), 0
        if self.bits.spare is not None:
            values[0], done = self.bits.spare, 1
        while done < out.size:
            fractions = np.empty(2 * ceil_div(out.size - done, 2))
            LegacyFloats(self.bits).produce(fractions)
            done += self.pairs_of(fractions, values[done:])
        out[:] = values[:-1]
        self.bits.spare = float(values[-1]) if done > out.size else None
        kernels.stretch(out, self._mean, self._std)


class BoundedIntegers(Source[Pcg | Twister]):
    """`Generator.integers`, or `RandomState.randint`, which uses masked rejection.

    An 8-bit or 16-bit dtype splits a word into several draws, lowest first. A call discards the draws that it leaves
    unused.
    """

    def __init__(self, low: Number, high: Number, dtype: DType, bits: Pcg | Twister) -> None:
        self.bits = bits
        self.dtype = dtype.dtype
        is_masked = isinstance(bits, Twister)
        least, span = integer_bounds(low, high, dtype)
        width = min(8 * dtype.itemsize, 32 if span <= 2**32 else 64)
        mask = 2 ** (span - 1).bit_length() - 1 if is_masked or span == 2**width else 0
        self._rule = kernels.Bounded(least, signed(span - 1), width, signed(mask), signed(2**width % span))
        self._unused: Array = np.empty(0, np.uint8)

    def produce(self, out: Array) -> None:
        rule, size = self._rule, self._rule.width // 8
        if not rule.most:  # a single value takes no draw
            out.fill(rule.least)
            return
        while out.size:
            if not self._unused.size:
                words = self.bits.draw_long(out.size) if size == 8 else self.bits.draw(ceil_div(out.size * size, 4))
                self._unused = words.view(np.uint8)
            draws, self._unused = self._unused[: out.size * size], self._unused[out.size * size :]
            out = out[kernels.integers(draws, rule, out.itemsize, out.view(np.uint8)) :]
