"""Gamma in plain NumPy."""

from __future__ import annotations

import functools

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.reference import (
    U64,
    exp,
    first_accepted,
    narrow,
    negative_log,
    standard_exponential,
)
from tensorgen_server.operations.exponential import reference as exponential
from tensorgen_server.operations.exponential.plan import ExponentialLine
from tensorgen_server.operations.gamma.plan import STANDARD_NORMAL, Cube, ScaledCube
from tensorgen_server.operations.normal.reference import standard_doubles


def _attempt(cube: Cube, first: U64, second: U64) -> tuple[Array, Array]:
    t = standard_doubles(first, STANDARD_NORMAL) * cube.slope
    root = 1 + t
    log = negative_log(np.where(root > 0, root, 1), less_one=t)
    excess = 3 * cube.centre * (log + t * (1 - t * (0.5 - t * (1 / 3))))
    return cube.centre * (root * root * root), np.where(root > 0, standard_exponential(second) - excess, 0)


def cubes(indices: U64, key: Key, cube: Cube, first: int = 0) -> tuple[Array, Array]:
    """Returns each accepted value, and the log of its divisor."""
    values, margins = first_accepted(key, indices, functools.partial(_attempt, cube), cube.centre, first)
    return values, margins * cube.decay


def elements(indices: U64, key: Key, rule: ScaledCube | ExponentialLine, dtype: DType) -> Array:
    if isinstance(rule, ExponentialLine):
        return exponential.elements(indices, key, rule, dtype)
    values, logs = cubes(indices, key, rule.cube)
    return narrow(values * exp(-logs) * rule.scale, dtype)
