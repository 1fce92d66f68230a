"""What the processor that kernels are compiled for can do. It changes their speed, and never their bytes."""

from __future__ import annotations

from tensorgen_server.compiler.internals import processor
from tensorgen_server.compiler.portable import LEVELS

_NAME, _NAMED = processor()
_FEATURES = _NAMED or LEVELS.get(_NAME, frozenset())

HAS_AVX512 = {"avx512f", "avx512dq"} <= _FEATURES
HAS_F16C = "f16c" in _FEATURES


def lanes_of(registers: int, itemsize: int) -> int:
    """The lanes that fill this many vector registers. A loop that waits on its own results needs several in flight."""
    return registers * (64 if HAS_AVX512 else 32) // itemsize


PHILOX_LANES = lanes_of(8 if HAS_AVX512 else 4, 8)
"""Enough not to wait on its own results. With AVX2's 16 registers more would spill, which a shared core makes slow."""
