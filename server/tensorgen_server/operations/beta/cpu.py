"""Beta values, in float64 for every dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgen_server.compiler.floats import HORNER_DOUBLES
from tensorgen_server.compiler.jit import kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.operations.beta.plan import CubePair
from tensorgen_server.operations.common.constants import MAX_ATTEMPTS
from tensorgen_server.operations.common.elementary import exp
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.location_scale import store_doubles
from tensorgen_server.operations.common.walk import TILE, tile_indices
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.gamma.cpu import draw_cubes


@vector_loop(lanes=HORNER_DOUBLES)
def _decay(pair: Any, first_margins: Column, second_margins: Column, firsts: Column, seconds: Column) -> None:
    """Applies the two gamma values' decay factors, up to a common scale.

    Both values could underflow, so only the one that decays more is divided, by the ratio of the two divisors.
    """
    lead = second_margins.load() * pair.second.decay - first_margins.load() * pair.first.decay
    factor = exp(-abs(lead))
    firsts.store(firsts.load() * (lead < 0).pick(factor, 1))
    seconds.store(seconds.load() * (lead > 0).pick(factor, 1))


@vector_loop(lanes=16)
def _share(seconds: Column, firsts: Column) -> None:
    firsts.store(firsts.load() / (firsts.load() + seconds.load()))


@kernel
def beta(walk: Integers, position: int, key: Key, pair: CubePair, dtype: int, itemsize: int, out: Bytes) -> None:
    firsts, first_margins = scratch(TILE, np.float64), scratch(TILE, np.float64)
    seconds, second_margins = scratch(TILE, np.float64), scratch(TILE, np.float64)
    indices, size = scratch(TILE, np.int64), out.size // itemsize
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        tile_indices(walk, position + done, count, indices)
        draw_cubes(count, indices, key, np.int64(0), pair.first, firsts, first_margins)
        draw_cubes(count, indices, key, np.int64(MAX_ATTEMPTS), pair.second, seconds, second_margins)
        if pair.first.decay or pair.second.decay:
            _decay(whole_vectors(count, HORNER_DOUBLES), pair, first_margins, second_margins, firsts, seconds)
        _share(whole_vectors(count, 16), seconds, firsts)
        store_doubles(count, dtype, firsts, (0.0, 1.0, 0.0), out[done * itemsize :])


KERNELS = {CubePair: CpuKernel(beta, grain=2**14, is_quick=False)}
