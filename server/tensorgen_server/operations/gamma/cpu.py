"""Gamma values, in float64 for every dtype. Each polynomial is evaluated in a separate pass over the tile."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgen_server.compiler.floats import HORNER_DOUBLES
from tensorgen_server.compiler.jit import helper, kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Doubles, Integers, LongWords
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.elementary import exp, negative_log, standard_exponential
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.location_scale import store_doubles
from tensorgen_server.operations.common.rejection import with_retries
from tensorgen_server.operations.common.walk import TILE, tile_indices
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.exponential.cpu import KERNELS as EXPONENTIAL_KERNELS
from tensorgen_server.operations.exponential.plan import ExponentialLine
from tensorgen_server.operations.gamma.plan import STANDARD_NORMAL, Cube, ScaledCube
from tensorgen_server.operations.normal.cpu import double_factors


@vector_loop(lanes=HORNER_DOUBLES)
def _exponentials(bits: Column, margins: Column) -> None:
    margins.store(standard_exponential(bits.load()))


@vector_loop(lanes=HORNER_DOUBLES)
def _judge(xs: Column, ratios: Column, cube: Any, values: Column, margins: Column) -> None:
    """Writes each attempt's value and margin.

    The margin is an exponential value minus log(hat / density), in a form that stays accurate for a large alpha.
    """
    t = xs.load() * ratios.load() * cube.slope
    root = 1 + t
    is_possible = root > 0
    excess = 3 * cube.centre * (negative_log(is_possible.pick(root, 1), less_one=t) + t * (1 - t * (0.5 - t * (1 / 3))))
    values.store(cube.centre * (root * root * root))
    margins.store(is_possible.pick(margins.load() - excess, 0))


@helper
def _attempt(count: int, firsts: LongWords, seconds: LongWords, cube: Cube, values: Doubles, margins: Doubles) -> None:
    xs, ratios = scratch(TILE, np.float64), scratch(TILE, np.float64)
    double_factors(count, firsts.view(np.uint32), STANDARD_NORMAL, xs, ratios)
    _exponentials(whole_vectors(count, HORNER_DOUBLES), seconds, margins)
    _judge(whole_vectors(count, HORNER_DOUBLES), xs, ratios, cube, values, margins)


draw_cubes = with_retries(_attempt)


@vector_loop(lanes=HORNER_DOUBLES)
def _decay(margins: Column, decay: Vector, values: Column) -> None:
    values.store(values.load() * exp(-(margins.load() * decay)))


@kernel
def gamma(walk: Integers, position: int, key: Key, rule: ScaledCube, dtype: int, itemsize: int, out: Bytes) -> None:
    indices, values, margins = scratch(TILE, np.int64), scratch(TILE, np.float64), scratch(TILE, np.float64)
    size = out.size // itemsize
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        tile_indices(walk, position + done, count, indices)
        draw_cubes(count, indices, key, np.int64(0), rule.cube, values, margins)
        if rule.cube.decay:
            _decay(whole_vectors(count, HORNER_DOUBLES), margins, rule.cube.decay, values)
        store_doubles(count, dtype, values, (0.0, rule.scale, 0.0), out[done * itemsize :])


KERNELS = {
    ScaledCube: CpuKernel(gamma, grain=2**14, is_quick=False),
    ExponentialLine: EXPONENTIAL_KERNELS[ExponentialLine],
}
