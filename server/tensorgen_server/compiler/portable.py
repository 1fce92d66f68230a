"""The levels of x86-64 that kernels can be compiled for. Such kernels run on any processor of their level.

Numba reads its target once, when it is imported, so this module must not import it.
"""

from __future__ import annotations

import os
import sys

_V3 = frozenset({"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"})

LEVELS = {"x86-64-v4": _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}, "x86-64-v3": _V3}
"""The extensions of each level, with the best level first."""

TARGET_VARIABLE = "TENSORGEN_CPU_TARGET"


def best_level() -> str | None:
    """Returns the best level that this processor runs, or None if it runs none."""
    from llvmlite import binding  # 40 MiB, which the supervisor of --processes does not need

    features = binding.get_host_cpu_features()
    return next((level for level, needed in LEVELS.items() if all(map(features.get, needed))), None)


def variables_for(level: str) -> dict[str, str]:
    """Returns the environment variables that make Numba compile for a level."""
    return {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": ""}


def is_requested() -> bool:
    """Returns whether the environment asks for portable kernels."""
    return os.environ.get(TARGET_VARIABLE, "").lower() == "portable"


def requested_levels() -> list[str]:
    """Returns the levels to compile for ahead of time: all of them, or none if this processor is to be the target."""
    return list(LEVELS) if is_requested() and best_level() else []


def select_best_level() -> None:
    """Makes Numba compile for this processor's best level, unless it has none or Numba is already imported."""
    if "numba" not in sys.modules and (level := best_level()):
        for name, value in variables_for(level).items():
            os.environ.setdefault(name, value)
