"""Poisson in plain NumPy."""

from __future__ import annotations

import functools
import math

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.choice import reference as choice
from tensorgen_server.operations.choice.plan import Intervals
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    U64,
    first_accepted,
    fraction,
    negative_log,
    polynomial,
)
from tensorgen_server.operations.poisson.plan import MIN_HAT_COUNT, STIRLING, Hat


def _attempt(hat: Hat, first: U64, second: U64) -> tuple[Array, Array]:
    u = fraction(first)
    edge = np.minimum(u, fraction(~first))
    count = hat.centre + np.floor((2 * hat.a / edge + hat.b) * (u - 0.5) + (hat.rate - hat.centre + 0.43))
    is_possible = (count >= MIN_HAT_COUNT) & (count <= hat.greatest)
    count = np.where(is_possible, count, hat.centre)
    height = fraction(second) * hat.height * (edge * edge) / (hat.a + hat.b * (edge * edge))
    gap = count - hat.rate
    t = gap * (1 / hat.rate)
    inverse = 1 / count
    stirling = inverse * polynomial(inverse * inverse, np.array(STIRLING))
    margin = 0.5 * negative_log(height * height * (math.tau * count))
    margin += (count * negative_log(1 + t, less_one=t) + gap) - stirling
    return count, np.where(is_possible, margin, 0)


def elements(indices: U64, key: Key, rule: Hat | Intervals, dtype: DType) -> Array:
    if isinstance(rule, Intervals):
        return choice.elements(indices, key, rule, dtype)
    return first_accepted(key, indices, functools.partial(_attempt, rule), rule.centre)[0].astype(dtype.dtype)
