"""Torch's `multinomial` with replacement, for one row of weights."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.numbers import Numbers
from tensorgen.values.recipes import Choice
from tensorgen.values.steps import parts
from tensorgen_server.bits.twisters import SpareTwister
from tensorgen_server.cursors.sequential import sequential_cursor
from tensorgen_server.cursors.sources import Source
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.profiles.common.casts import to_float
from tensorgen_server.profiles.common.choices import Choices
from tensorgen_server.profiles.common.twister import TwisterSource
from tensorgen_server.profiles.common.uniform import UNIT_BOUNDS, converter
from tensorgen_server.profiles.torch import kernels
from tensorgen_server.profiles.torch.exponential import exponential_source

_MAX_WEIGHTS = 2**24


class _Searched(Choices):
    """Torch's method for several samples. It divides in the weights' dtype, and takes the first sum >= the fraction."""

    def scale_sums(self, sums: Array) -> None:
        sums[:] = np.nextafter(np.divide(sums, self.total, dtype=self._summed_in.dtype).astype(np.float64), math.inf)


class _Raced(Source[SpareTwister]):
    """Torch's method for a single sample: the index of the largest ratio of weight to exponential value."""

    can_jump = True

    def __init__(self, weights: Numbers, dtype: DType, twister: SpareTwister) -> None:
        self._weights = weights
        self._dtype = dtype
        self.bits = twister

    def prepare(self) -> Iterator[None]:
        source, best = exponential_source(self.bits, 1.0, self._dtype), -math.inf
        for part in parts(len(self._weights)):
            ratios = np.empty(part.stop - part.start, self._dtype.dtype)
            source.read(ratios)
            with np.errstate(all="ignore"):
                np.divide(self._weights[part], ratios, out=ratios, dtype=ratios.dtype)
            if ratios[at := int(ratios.argmax())] > best:
                self._winner = part.start + at
                best = ratios[at]
            yield

    def produce(self, out: Array) -> None:
        out[0] = self._winner

    def skip(self, count: int) -> None:
        """Does nothing, because `prepare` has already drawn the words."""


def multinomial_cursor(recipe: Choice, job: Job) -> Cursor:
    """Makes the same checks as torch, and returns the cursor."""
    weights, dtype, twister = recipe.weights, recipe.weights_dtype, SpareTwister.of(recipe.seed, job.state)
    assert isinstance(weights, Numbers)
    assert dtype is not None
    if len(weights) > _MAX_WEIGHTS:
        raise InvalidArgument.about("weights", f"{len(weights):,} numbers", f"at most {_MAX_WEIGHTS:,}, as in torch")
    if not 0 < to_float(weights.greatest, dtype) < math.inf:
        raise InvalidArgument.about("weights", weights, f"numbers that fit {dtype}; or pass weights_dtype='float64'")
    if recipe.size == 1:
        return sequential_cursor(job, _Raced(weights, dtype, twister))
    fractions = TwisterSource(twister, 2, converter(kernels.doubles, UNIT_BOUNDS, DType.FLOAT64))
    return sequential_cursor(job, _Searched(weights, fractions, dtype))
