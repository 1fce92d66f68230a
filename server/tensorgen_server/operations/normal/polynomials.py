"""The constants of the logarithm and the quantile. They are part of the streams, and never change."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

POLYNOMIALS: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name("polynomials.json").read_text())
"""For float32 and float64: `log`, and the pieces of `quantile`. Lowest degree first."""

LN2 = 0.6931471805599453
ROOT_HALF_BITS = {4: 0x3F3504F3, 8: 0x3FE6A09E667F3BCD}
"""The square root of one half, by the size of the float."""
