"""Torch's own Box-Muller transform in float32. It rounds at exactly the same steps as torch's AVX2 build."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorgen.values.dtypes import DType
from tensorgen_server.compiler.floats import NARROW_FLOATS, narrow
from tensorgen_server.compiler.jit import kernel, scratch
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.target import lanes_of
from tensorgen_server.compiler.types import Bytes, Words
from tensorgen_server.compiler.vector import Vector
from tensorgen_server.profiles.common.cephes import LN2_LOWER, LN2_UPPER, LOG, fused_polynomial, reduced
from tensorgen_server.profiles.torch.box_muller import GROUP

_COSINE = 2.443315711809948e-5, -1.388731625493765e-3, 4.166664568298827e-2
_SINE = -1.9515295891e-4, 8.3321608736e-3, -1.6666654611e-1
_EIGHTH_TURN = 0.78515625, 2.4187564849853515625e-4, 3.77489497744594108e-8
_PAIRS = 512
_LANES = lanes_of(2, 4)


def _log(value: Vector) -> Vector:
    x, exponent = reduced(value)
    square = x * x
    y = square.fma(-0.5, (fused_polynomial(x, LOG) * x).fma(square, exponent * LN2_LOWER))
    return exponent.fma(LN2_UPPER, x + y)


def _cosine_and_sine(angle: Vector) -> tuple[Vector, Vector]:
    eighths, x = ((angle * 1.27323954473516).to(np.int32) + 1) & ~1, angle
    for part in _EIGHTH_TURN:
        x = eighths.to(np.float32).fma(-part, x)
    square = x * x
    cosine = (fused_polynomial(square, _COSINE) * square).fma(square, -(square * 0.5)) + 1
    sine = (fused_polynomial(square, _SINE) * square).fma(x, x)
    is_upright = (eighths & 2).equals(0)
    cosine, sine = is_upright.pick(cosine, sine), is_upright.pick(sine, cosine)
    return ((eighths - 2) & 4).equals(0).pick(-cosine, cosine), (eighths & 4).equals(0).pick(sine, -sine)


@vector_loop(lanes=_LANES)
def _polar(words: Column, radii: Column, angles: Column) -> None:
    u, v = ((bits & 0xFFFFFF).to(np.float32) * 2.0**-24 for bits in words.load_fields(2, np.int32, run=GROUP // 2))
    radii.store((_log(1 - u) * -2).sqrt())
    angles.store(v * math.tau)


@vector_loop(lanes=_LANES, variants=NARROW_FLOATS)
def _values(dtype: DType, radii: Column, angles: Column, bell: Sequence[Vector], out: Column) -> None:
    mean, std = (number.to(np.float32) for number in bell)
    pair = (narrow((radii.load() * side).fma(std, mean), dtype) for side in _cosine_and_sine(angles.load()))
    out.store(*pair, run=GROUP // 2)


@kernel
def groups(words: Words, bell: tuple[float, float], dtype: int, itemsize: int, out: Bytes) -> None:
    """Writes complete groups of normal values, in a dtype of up to 32 bits. `bell` is (mean, std)."""
    radii, angles, pairs = scratch(_PAIRS, np.float32), scratch(_PAIRS, np.float32), words.size // 2
    for done in range(0, pairs, _PAIRS):
        count = min(_PAIRS, pairs - done)
        _polar(count, words[2 * done :], radii, angles)
        _values(count, dtype, radii, angles, bell, out[2 * done * itemsize :])
