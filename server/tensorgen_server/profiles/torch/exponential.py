"""Torch's `exponential_`. Its log1p rounds as glibc's does on x86-64 with FMA, whatever library the host has."""

from __future__ import annotations

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.bits.twisters import Twister
from tensorgen_server.compiler.jit import kernel, scratch, unchecked
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.operations.common.location_scale import store_doubles
from tensorgen_server.operations.common.walk import TILE
from tensorgen_server.profiles.common.twister import TwisterSource
from tensorgen_server.profiles.torch.kernels import long_fraction

_LN2_UPPER = 6.93147180369123816490e-01
_LN2_LOWER = 1.90821492927058770002e-10
_SERIES = (
    6.666666666666735130e-01,
    3.999999999940941908e-01,
    2.857142874366239149e-01,
    2.222219843214978396e-01,
    1.818357216161805012e-01,
    1.531383769920937332e-01,
    1.479819860511658591e-01,
)


def _log_of_rest(u: Vector) -> Vector:
    """Returns log1p(-u), by the method of fdlibm. u is a multiple of 2**-53 below 1, so 1 - u is exact."""
    bits = (1 - u).view(np.int64)
    upper = (bits >> 32) & 0xFFFFF
    is_small = (u.view(np.int64) >> 32) <= 0x3FD2BEC3
    is_halved = is_small | (upper >= 0x6A09E)
    power = ((bits >> 52) + is_halved.to(np.int64) - 1023).to(np.int32).to(np.float64)
    f = ((bits & (2**52 - 1)) | is_halved.pick(bits.like(1022 << 52), 1023 << 52)).view(np.float64) - 1
    power, f = is_small.pick(power.like(0), power), is_small.pick(-u, f)
    half_square, s = 0.5 * f * f, f / (2 + f)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    a, b, c, d, e, g, h = _SERIES
    series = (z4 * z2).fma(z.fma(h, g), z4.fma(z.fma(e, d), z.fma(a, z2 * z.fma(c, b))))
    usual = half_square - (s * (half_square + series) + power * _LN2_LOWER)
    is_near_a_power = ~is_small & (upper.equals(0) | (upper > 0xFFFFC))
    short = half_square * f.fma(-2 / 3, 1) - power * _LN2_LOWER
    log = power * _LN2_UPPER - (is_near_a_power.pick(short, usual) - f)
    return (u < 2.0**-29).pick(-u - u * u * 0.5, log)


@vector_loop(lanes=16)
def _standard(words: Column, values: Column) -> None:
    values.store(-_log_of_rest(long_fraction(*words.load_fields(2))))


@kernel
def exponentials(words: Words, scale: float, dtype: int, itemsize: int, out: Bytes) -> None:
    """Writes one element for each pair of words. Torch computes every dtype in float64."""
    values, size = scratch(TILE, np.float64), words.size // 2
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        _standard(count, words[2 * done :], values)
        store_doubles(count, dtype, values, (0.0, scale, 0.0), out[done * itemsize :])


def exponential_source(twister: Twister, scale: float, dtype: DType) -> TwisterSource:
    """Returns the elements of `exponential_(1 / scale)`."""

    def convert(words: Array, out: Array) -> None:
        unchecked(exponentials)(words, scale, dtype.code, dtype.itemsize, out.view(np.uint8))

    return TwisterSource(twister, 2, convert)
