"""Reduces a normal recipe to the share of the distribution that lies below, inside and above its bounds.

The shares are computed in decimal and integer arithmetic, which unlike a maths library is the same on every platform.
"""

from __future__ import annotations

import decimal
import functools
import itertools
import math
from collections.abc import Hashable
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from tensorgen.values.dtypes import DType
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.recipes import Normal
from tensorgen_server.operations.common.bounds import check_in_range
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.exact import floor_log2, round_to

FARTHEST = 250
"""The maximum distance from the mean to the nearer bound, in standard deviations.

The pieces of the quantile function end not far beyond it.
"""

REACH = 10
"""No draw lies more standard deviations than this beyond the mean or the nearer bound."""

_CONTEXT = decimal.Context(prec=80, rounding=decimal.ROUND_HALF_EVEN, Emin=-(10**6), Emax=10**6, traps=[])
_TAU = Decimal("6.2831853071795864769252867665590057683943387987502116419498891846156328125724179972560696506842")
_HALF = Decimal("0.5")
_PEAK = _CONTEXT.divide(1, _CONTEXT.sqrt(_TAU))
_TINY_SHARE = _CONTEXT.power(2, -64)
_UNBOUNDED = 1000  # a bound this many standard deviations away does not affect any double


class Bell(NamedTuple):
    """Normal values, `mean + std * z` clamped to [least, most], where z is the quantile of a fraction u.

    With one word per element, u is used as it is, in float32. With two, in float64: the shares of the distribution
    below and above z are `below + u * below_width` and `above + (1 - u) * above_width`, whose product is scaled up
    by `2**shift`, and their difference is `centre + u * centre_width`. The defaults are those of no bounds.
    """

    mean: float
    std: float
    least: float
    most: float
    below: float = 0.0
    below_width: float = 1.0
    above: float = 0.0
    above_width: float = 1.0
    centre: float = -1.0
    centre_width: float = 2.0
    shift: int = -2
    words: int = 2


def inputs(recipe: Normal) -> tuple[Hashable, ...]:
    return recipe.mean, recipe.std, recipe.low, recipe.high, recipe.dtype


def reduce(mean: float, std: float, low: float | None, high: float | None, dtype: DType) -> Constants:
    """Checks that every value fits the dtype, and computes the shares for the bounds."""
    check_no_overflow(mean, std, low, high, dtype)
    if low is None and high is None:
        return Constants(Bell(mean, std, float(dtype.min), float(dtype.max), words=2 if dtype is DType.FLOAT64 else 1))
    least = float(dtype.min) if low is None else round_to(low, dtype, upwards=True)
    most = float(dtype.max) if high is None else 0.0 - round_to(-high, dtype, upwards=True)
    if low is not None and low == high:
        least = most = round_to(low, dtype)
    elif least > most:
        raise InvalidArgument.about("high", high, f"at least {least}: {dtype} has no value in [{low}, {high}]")
    for field, bound, side in (("low", low, 1), ("high", high, -1)):
        if bound is None or side * bound <= side * mean:
            continue
        if side * (Fraction(bound) - Fraction(mean)) > FARTHEST * Fraction(std):
            raise InvalidArgument.about(field, bound, f"at most {FARTHEST} times std={std} past mean={mean}")
    whole = Bell(mean, std, least, most)
    if std == 0 or least == most:
        return Constants(whole)
    with decimal.localcontext(_CONTEXT):
        alpha, beta = (
            Decimal(side * _UNBOUNDED) if bound is None else (Decimal(bound) - Decimal(mean)) / Decimal(std)
            for bound, side in ((low, -1), (high, 1))
        )
        return Constants(_truncated(whole, alpha, beta))


def check_no_overflow(mean: float, std: float, low: float | None, high: float | None, dtype: DType) -> None:
    """Raises InvalidArgument if the values could overflow the dtype."""
    if low is not None:
        check_in_range("low", low, dtype)
    if high is not None:
        check_in_range("high", high, dtype)
    if low is None or high is None:
        check_in_range("mean", mean, dtype)
    top = (mean if low is None else max(mean, low)) + REACH * std if high is None else high
    bottom = (mean if high is None else min(mean, high)) - REACH * std if low is None else low
    if top > dtype.max or bottom < dtype.min or math.isinf((FARTHEST + REACH) * std):
        raise InvalidArgument.about("std", std, f"one that keeps {REACH} times std around mean={mean} inside {dtype}")


def _truncated(whole: Bell, alpha: Decimal, beta: Decimal) -> Bell:
    """Returns the constants of the distribution truncated to the standard scores `alpha` and `beta`."""
    (below, from_centre, past_alpha), (before_beta, to_centre, above) = _shares(alpha), _shares(beta)
    # Subtract whichever shares are small, to avoid needless cancellation.
    width = past_alpha - above if alpha > 1 else before_beta - below if beta < -1 else to_centre - from_centre
    below_power, above_power = _scaling(below + width), _scaling(above + width)
    return whole._replace(
        below=float(below * 2**below_power),
        below_width=float(width * 2**below_power),
        above=float(above * 2**above_power),
        above_width=float(width * 2**above_power),
        centre=float(2 * from_centre),
        centre_width=float(2 * width),
        shift=whole.shift + below_power + above_power,
    )


def _scaling(share: Decimal) -> int:
    """Returns the exponent of the power of two that scales a tiny share to near 1, so that no double underflows."""
    return -floor_log2(*share.as_integer_ratio()) if share < _TINY_SHARE else 0


def _shares(z: Decimal) -> tuple[Decimal, Decimal, Decimal]:
    """Returns Phi(z), Phi(z) - 1/2 and 1 - Phi(z), each to 60 digits or more."""
    size = abs(z)
    if size >= _UNBOUNDED:
        tail, middle = Decimal(0), _HALF
    elif size < 8:
        middle = _PEAK * size * _mean_density(size * size / 2)
        tail = _HALF - middle
    else:
        fraction = functools.reduce(lambda rest, k: size + k / rest, range(200, 0, -1), size)
        tail = _PEAK * (-size * size / 2).exp() / fraction
        middle = _HALF - tail
    return (tail, -middle, 1 - tail) if z < 0 else (1 - tail, middle, tail)


def _mean_density(x: Decimal) -> Decimal:
    """Returns the mean of exp(-x * t**2) for t from 0 to 1: the sum of (-x)**n / (n! * (2n + 1))."""
    bits = 240 + 3 * int(x)  # cancellation in the sum, and then in the tail, each lose x / log(2) bits
    total = term = 1 << bits
    one = Decimal(term)
    factor = -int(x * one)
    for n in itertools.count(1):
        term = (term * factor >> bits) // n
        if not term:
            break
        total += term // (2 * n + 1)
    return total / one
