"""The levels of x86-64 that kernels can be cached for ahead of time, and then serve on any processor of the level.

Numba reads its target once, so this module must not import it.
"""

from __future__ import annotations

from llvmlite import binding

_V3 = frozenset({"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"})

LEVELS = {"x86-64-v4": _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}, "x86-64-v3": _V3}
"""The extensions of each, best first."""


def best_level() -> str | None:
    """The best that this processor runs."""
    features = binding.get_host_cpu_features()
    return next((level for level, needed in LEVELS.items() if all(map(features.get, needed))), None)


def variables_for(level: str) -> dict[str, str]:
    """What makes Numba compile for a level."""
    return {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": ""}
