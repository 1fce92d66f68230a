"""Sampling without replacement, as a race: each class arrives at an exponential time divided by its weight.

The order of arrival has the same distribution as successive weighted draws (Efraimidis and Spirakis, 2006).
"""

from __future__ import annotations

import itertools

import numpy as np

from tensorgen.values.numbers import Numbers
from tensorgen.values.steps import Steps, parts
from tensorgen_server.compiler.jit import kernel, unchecked
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Integers, LongWords, ReadOnlyDoubles
from tensorgen_server.operations.common.elementary import negative_log
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.words import draw

_ONE = 1023 << 52
_NEVER = 2**63 - 1

_MAX_BUCKET_BITS = 18
"""The maximum number of bits of a time that select its bucket.

12 are the exponent. The other six leave under 0.6% of the classes in one bucket, whatever the weights.
"""

_GROUP = 2**12
"""Adjacent buckets are sorted together, in groups of about this many classes."""


@vector_loop(lanes=32)
def _times(bits: Column, weights: Column, out: Column) -> None:
    """Writes each arrival time as an integer that sorts like it. Its 12-bit exponent cannot overflow for any weight."""
    uniform = ((bits.load() >> 12) | _ONE).view(np.float64) - (1 - 2**-53)
    weight = weights.load()
    is_tiny = weight < 2.0**-1022
    pattern = is_tiny.pick(weight * 2.0**64, weight).view(np.int64)
    exponent = (pattern >> 52) + is_tiny.pick(pattern.like(0), 64)
    ratio = negative_log(uniform) / ((pattern & (2**52 - 1)) | _ONE).view(np.float64)
    time = (ratio.view(np.int64) >> 1) + ((2**11 - exponent) << 51)
    out.store((weight > 0).pick(time, _NEVER))


@kernel
def _time_and_count(bits: LongWords, weights: ReadOnlyDoubles, shift: int, times: Integers, counts: Integers) -> None:
    _times(times.size, bits, weights, times)
    for time in times:
        counts[np.uint64(time >> shift)] += time != _NEVER


@kernel
def _scatter(times: Integers, first: int, shift: int, places: Integers, kept: Integers, classes: Integers) -> None:
    """Moves each time to its bucket, and drops those beyond the last bucket that is needed."""
    for at in range(times.size):
        bucket = np.uint64(times[at] >> shift)
        if bucket < np.uint64(places.size) and times[at] != _NEVER:
            place = np.uint64(places[bucket])
            kept[place], classes[place] = times[at], first + at
            places[bucket] += 1


def winners(weights: Numbers, draws: int, key: Key) -> Steps[Integers]:
    """Returns the first `draws` classes in their order of arrival. Only the buckets that hold those are sorted."""
    count = len(weights)
    shift = 63 - min(count.bit_length(), _MAX_BUCKET_BITS)
    times = np.empty(count, np.int64)
    counts = np.zeros(2 ** (63 - shift), np.int64)
    for part in parts(count):
        yield
        bits = draw(key, part.start, part.stop - part.start)
        unchecked(_time_and_count)(bits, weights[part], shift, times[part], counts)
    ends = np.cumsum(counts)
    ends = ends[: np.searchsorted(ends, draws) + 1]
    places = ends - counts[: ends.size]
    kept = np.empty(ends[-1], np.int64)
    classes = np.empty(ends[-1], np.int64)
    for part in parts(count):
        yield
        unchecked(_scatter)(times[part], part.start, shift, places, kept, classes)
    del times
    cuts = ends[np.searchsorted(ends, np.arange(_GROUP, kept.size, _GROUP))].tolist()
    for start, stop in itertools.pairwise(sorted({0, *cuts, kept.size})):
        yield
        classes[start:stop] = classes[start:stop][_stable_order(kept[start:stop])]
    classes.resize(draws, refcheck=False)
    return classes


def _stable_order(times: Integers) -> Integers:
    """Returns a stable argsort.

    It tries NumPy's default sort first, because the stable one takes several times as long and ties are very rare.
    """
    order = np.argsort(times)
    rising = times[order]
    return np.argsort(times, kind="stable") if (rising[1:] == rising[:-1]).any() else order
