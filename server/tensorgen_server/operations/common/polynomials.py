"""The constants of log, exp and the normal quantile. They define the streams, so they must never change."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

POLYNOMIALS: dict[str, dict[str, Any]] = json.loads((Path(__file__).parents[1] / "normal/polynomials.json").read_text())
"""The coefficients of `log` and of each piece of `quantile`, for float32 and float64, lowest degree first."""

LN2 = 0.6931471805599453
ROOT_HALF_BITS = {4: 0x3F3504F3, 8: 0x3FE6A09E667F3BCD}
"""The bit pattern of sqrt(1/2), by the float's size in bytes."""

LOG2_E = 1.4426950408889634
LN2_UPPER = 2977044472 * 2.0**-32
"""The leading 32 bits of log(2). Its product with an exponent is exact."""
LN2_LOWER = -4.2009150726810846e-11
EXP_SERIES = [1 / math.factorial(power) for power in range(14)]
