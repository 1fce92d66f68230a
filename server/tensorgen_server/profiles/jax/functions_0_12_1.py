"""The logarithm and the inverse error function that JAX has from version 0.12.1 on, in float32 on the CPU."""

from __future__ import annotations

import math

import numpy as np

from tensorgen_server.compiler.vector import Vector
from tensorgen_server.profiles.common.cephes import fused_polynomial, reduced

_QUANTILE = (  # in the centre, and what the tails add to sqrt(w)
    (9.3952024826649e-08, -1.196427365357522e-05),
    (8.121714500930466e-08, 5.3795811254531145e-05),
    (-5.309767857397674e-06, -5.2176543249515817e-05),
    (1.5402963981614448e-05, -0.00021660815400537103),
    (0.0002018063678406179, 0.001150943455286324),
    (-0.00190193101298064, -0.003447000402957201),
    (-0.0006196002359502017, 0.006841984577476978),
    (0.25042158365249634, 0.0026625667233020067),
    (1.3146774768829346, -0.16719795763492584),
)


def log(value: Vector) -> Vector:
    """Returns the logarithm of a positive normal float."""
    x, exponent = reduced(value)
    square = x * x
    numerator = x.fma(square.fma(0.00109759613, -0.284526885), square.fma(-0.00868221093, -0.37500003))
    denominator = x.fma(1.06905341, square.fma(0.355070919, 0.75))
    return exponent.fma(math.log(2), (numerator / denominator).fma(square, x))


def erf_inverse(x: Vector) -> Vector:
    """Returns the inverse error function, for -1 < x < 1."""
    w = -log((1 - abs(x)) * (1 + abs(x)))
    is_central, root = w < 3.5, w.sqrt()
    terms = [is_central.pick(w.like(central), outer) for central, outer in _QUANTILE]
    series = fused_polynomial(is_central.pick(w - 1.75, root - 3), terms)
    upper = (root.view(np.uint32) & 0xFFFFF000).view(np.float32)  # splits the root in two, for more precision
    tail = upper + ((w - upper * upper) / (root + upper) + series)
    return is_central.pick(x * series, (x < 0).pick(-tail, tail))
