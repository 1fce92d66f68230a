"""Poisson counts for large rates. A small rate uses the kernel of choice."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tensorgen_server.compiler.floats import HORNER_DOUBLES, polynomial
from tensorgen_server.compiler.jit import helper, kernel, scratch, whole_vectors
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Doubles, Integers, LongWords
from tensorgen_server.operations.choice.cpu import KERNELS as CHOICE_KERNELS
from tensorgen_server.operations.choice.plan import Intervals
from tensorgen_server.operations.common.elementary import fractions, negative_log
from tensorgen_server.operations.common.integers import store_integers
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.rejection import with_retries
from tensorgen_server.operations.common.walk import TILE, tile_indices
from tensorgen_server.operations.declaration import CpuKernel
from tensorgen_server.operations.poisson.plan import MIN_HAT_COUNT, STIRLING, Hat


@vector_loop(lanes=HORNER_DOUBLES)
def _propose(firsts: Column, seconds: Column, hat: Any, counts: Column, margins: Column) -> None:
    """Writes a candidate count, and -log(h * sqrt(2 pi count)), where h is a random height under the hat there."""
    u, rest = fractions(firsts.load())
    edge = u.min(rest)
    count = hat.centre + ((2 * hat.a / edge + hat.b) * (u - 0.5) + (hat.rate - hat.centre + 0.43)).floor()
    is_possible = (count >= MIN_HAT_COUNT) & (count <= hat.greatest)
    count = is_possible.pick(count, hat.centre)
    height = fractions(seconds.load())[0] * hat.height * (edge * edge) / (hat.a + hat.b * (edge * edge))
    counts.store(count)
    margins.store(is_possible.pick(0.5 * negative_log(height * height * (math.tau * count)), -math.inf))


@vector_loop(lanes=HORNER_DOUBLES)
def _judge(counts: Column, hat: Any, margins: Column) -> None:
    """Adds the rest of the log-probability to the margin. The form is Loader's (2000), where no large terms cancel."""
    count = counts.load()
    gap = count - hat.rate
    t = gap * (1 / hat.rate)
    inverse = 1 / count
    stirling = inverse * polynomial(inverse * inverse, STIRLING)
    margins.store(margins.load() + ((count * negative_log(1 + t, less_one=t) + gap) - stirling))


@helper
def _attempt(count: int, firsts: LongWords, seconds: LongWords, hat: Hat, counts: Doubles, margins: Doubles) -> None:
    _propose(whole_vectors(count, HORNER_DOUBLES), firsts, seconds, hat, counts, margins)
    _judge(whole_vectors(count, HORNER_DOUBLES), counts, hat, margins)


_draw_counts = with_retries(_attempt)


@kernel
def poisson(walk: Integers, position: int, key: Key, hat: Hat, _: int, itemsize: int, out: Bytes) -> None:
    integers, counts, margins = scratch(TILE, np.int64), scratch(TILE, np.float64), scratch(TILE, np.float64)
    size = out.size // itemsize
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        tile_indices(walk, position + done, count, integers)
        _draw_counts(count, integers, key, np.int64(0), hat, counts, margins)
        for at in range(count):
            integers[at] = counts[at]
        store_integers(count, itemsize, integers, out[done * itemsize :])


KERNELS = {Hat: CpuKernel(poisson, grain=2**14, is_quick=False), Intervals: CHOICE_KERNELS[Intervals]}
