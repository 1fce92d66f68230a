"""Fits the coefficients in server/tensorgen_server/operations/normal/polynomials.json, and prints that file.

They are part of the native normal stream, and so can never change.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

# dtype: (terms of the logarithm, terms of each quantile piece, pieces)
SIZES = {"float32": (10, 13, 3), "float64": (22, 28, 13)}


def fit(function: Callable[[Any], Any], interval: list[Any], terms: int, dtype: str) -> list[float]:
    """Returns the coefficients of the Chebyshev interpolant, lowest degree first, rounded to the dtype."""
    coefficients = mp.chebyfit(functools.cache(function), interval, terms)
    return [float(np.dtype(dtype).type(float(c))) for c in reversed(coefficients)]


def quantile_ratio(piece: int, y: Any) -> Any:
    """Returns z / x, where x = erf(z / sqrt 2) and w = -log(1 - x**2) is at y in [-1, 1] along the piece."""
    w = 4 * (y + 1) if piece == 0 else 2 ** (piece + 1) * (y + 3)
    x = mp.sqrt(-mp.expm1(-w))
    root = mp.findroot(lambda t: mp.log(mp.erfc(t)) + w + mp.log1p(x), mp.sqrt(w))
    return mp.sqrt(2) * root / x


def main() -> None:
    mp.mp.dps = 60
    tables = {
        dtype: {
            "log": fit(lambda f: mp.log1p(f) / f, [mp.sqrt(0.5) - 1, mp.sqrt(2) - 1], log_terms, dtype),
            "quantile": [
                fit(functools.partial(quantile_ratio, piece), [-1, 1], terms, dtype) for piece in range(pieces)
            ],
        }
        for dtype, (log_terms, terms, pieces) in SIZES.items()
    }
    print(json.dumps(tables, indent=1))


if __name__ == "__main__":
    main()
