"""CPython's `random.Random`. Its twister and its fractions are those of NumPy's RandomState."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.dtypes import DType
from tensorgen.values.recipes import Choice, Normal, RandomRecipe, Randperm, Uniform
from tensorgen.values.seeds import words_of
from tensorgen.values.steps import STEP
from tensorgen_server.bits.twisters import SpareTwister
from tensorgen_server.cursors.sequential import sequential_cursor
from tensorgen_server.cursors.sources import Source
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.common.bounds import integer_bounds
from tensorgen_server.operations.normal.plan import check_no_overflow
from tensorgen_server.profiles.common.casts import span_of
from tensorgen_server.profiles.common.choices import Choices
from tensorgen_server.profiles.common.fisher_yates import Rule, fisher_yates_cursor
from tensorgen_server.profiles.declaration import ALL_INTEGERS, Framework, Operation
from tensorgen_server.profiles.numpy.sources import LegacyFloats, Polar
from tensorgen_server.profiles.python import kernels


class _Randrange(Source[SpareTwister]):
    """`randrange`. It draws `span.bit_length()` bits until they are below the span.

    The last word of a draw contributes only its upper bits.
    """

    def __init__(self, recipe: Uniform, twister: SpareTwister) -> None:
        self.bits = twister
        self.dtype = recipe.dtype.dtype
        self._least, self._span = integer_bounds(recipe.low, recipe.high, recipe.dtype)

    def produce(self, out: Array) -> None:
        width = self._span.bit_length()
        each = ceil_div(width, 32)
        while out.size:
            words = self.bits.draw(each * out.size).reshape(-1, each)
            words[:, -1] >>= np.uint32(32 * each - width)
            numbers = words[:, 0] if each == 1 else words[:, :2].view(np.uint64)[:, 0]
            kept = numbers.compress(words[:, 2] == 0 if each == 3 else numbers < numbers.dtype.type(self._span))
            np.add(kept, self.dtype.type(self._least), out=out[: kept.size], dtype=self.dtype, casting="unsafe")
            out = out[kept.size :]


class _Gauss(Polar):
    """`gauss`. Every pair of values takes four words, so this source can jump."""

    can_jump = True
    step = 2**16
    pairs_of = staticmethod(kernels.gauss_pairs)

    def skip(self, count: int) -> None:
        if self.bits.spare is not None:
            count -= 1
            self.bits.spare = None
        self.bits.discard(count // 2 * 4)
        self.read(np.empty(count % 2))


class _Choices(Choices):
    """`choices`, which scales each fraction up to the total weight."""

    def scale_sums(self, sums: Array) -> None:
        pass

    def scale_fractions(self, fractions: Array) -> None:
        fractions *= self.total


def _twister(recipe: RandomRecipe, job: Job) -> SpareTwister:
    return SpareTwister.of(words_of(recipe.seed) if isinstance(recipe.seed, int) else recipe.seed, job.state)


def _uniform(recipe: Uniform, job: Job) -> Cursor:
    twister, low, high = _twister(recipe, job), recipe.low, recipe.high
    if not recipe.dtype.is_float:
        return sequential_cursor(job, _Randrange(recipe, twister))
    return sequential_cursor(job, LegacyFloats(twister, float(low), span_of("high", low, high, recipe.dtype)))


def _randperm(recipe: Randperm, job: Job) -> Cursor:
    positions = range(recipe.n - 1, 0, -1)
    rule = Rule(positions, kernels.partners, ample_words_for=lambda swaps: min(2 * swaps + 16, STEP))
    return fisher_yates_cursor(job, recipe.n, rule, lambda: _twister(recipe, job), SpareTwister.state)


def _normal(recipe: Normal, job: Job) -> Cursor:
    check_no_overflow(recipe.mean, recipe.std, None, None, recipe.dtype)
    return sequential_cursor(job, _Gauss(recipe, _twister(recipe, job)))


def _choice(recipe: Choice, job: Job) -> Cursor:
    return sequential_cursor(job, _Choices(recipe.weights, LegacyFloats(_twister(recipe, job))))


PYTHON = Framework(
    version="CPython 3.11",
    operations={
        "uniform": Operation(_uniform, (DType.FLOAT64, *ALL_INTEGERS)),
        "randperm": Operation(_randperm, (DType.INT64,)),
        "normal": Operation(_normal, (DType.FLOAT64,)),
        "choice": Operation(_choice, (DType.INT64,)),
    },
    quirks="The default dtype is float64. The sign of a seed is ignored. A uniform float can equal `high`, and "
    "reversed float bounds are accepted. Weights are summed in float64, and float bounds are rounded to float64 "
    "first.",
)
