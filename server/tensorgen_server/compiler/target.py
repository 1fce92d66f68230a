"""The features of the processor that kernels are compiled for. They change a kernel's speed, never its results."""

from __future__ import annotations

from tensorgen_server.compiler.internals import processor
from tensorgen_server.compiler.portable import LEVELS

_NAME, _NAMED = processor()
_FEATURES = _NAMED or LEVELS.get(_NAME, frozenset())

HAS_AVX512 = {"avx512f", "avx512dq"} <= _FEATURES
HAS_F16C = "f16c" in _FEATURES


def lanes_of(registers: int, itemsize: int) -> int:
    """Returns the number of lanes in this many vector registers. A loop uses several registers to hide latency."""
    return registers * (64 if HAS_AVX512 else 32) // itemsize


PHILOX_LANES = lanes_of(8 if HAS_AVX512 else 4, 8)
"""Enough lanes to hide Philox's latency. More would spill AVX2's 16 registers, which is slow on a shared core."""
