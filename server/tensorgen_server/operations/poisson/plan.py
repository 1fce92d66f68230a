"""Reduces a small rate to a weighted choice, and a large one to the hat of Hormann's transformed rejection (1993)."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Hashable
from typing import NamedTuple

from tensorgen.values.numbers import as_weights
from tensorgen.values.recipes import Poisson
from tensorgen.values.recipes.poisson import greatest_count
from tensorgen.values.steps import Steps
from tensorgen_server.operations.choice import plan as choice
from tensorgen_server.operations.common.constants import Constants

MIN_HAT_RATE = 128
MIN_HAT_COUNT = 16
"""The smallest count that an attempt can accept.

From this count on, five terms of Stirling's series are enough. At rates of MIN_HAT_RATE or more, under 1e-35 of the
counts are lower.
"""

STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188]
"""The coefficients of k * (log(k!) - Stirling's formula), as a series in 1 / k**2."""


class Hat(NamedTuple):
    """An attempt is the floor of `rate + 0.43 + (2 * a / min(u, 1 - u) + b) * (u - 0.5)`, for a fraction u."""

    rate: float
    centre: float
    """The integer part of the rate. It is added last, because a large one would round away the other terms."""
    a: float
    b: float
    height: float
    """The scale of the hat, `1.13 + 1.1328 / (b - 3.4)`.

    The paper has 1.1239 instead of 1.13. At some rates, its hat then lies 0.14% below the probabilities.
    """
    greatest: float


def inputs(recipe: Poisson) -> tuple[Hashable, ...]:
    return (recipe.rate,)


def reduce(rate: float) -> Constants | Steps[Constants]:
    greatest = greatest_count(rate)
    if rate < MIN_HAT_RATE:
        ratios = (rate / count for count in range(1, greatest + 1))
        return choice.reduce(as_weights(list(itertools.accumulate(ratios, operator.mul, initial=1.0))), None)
    b = 0.931 + 2.53 * math.sqrt(rate)
    return Constants(Hat(rate, rate // 1, 0.02483 * b - 0.059, b, 1.13 + 1.1328 / (b - 3.4), float(greatest)))
