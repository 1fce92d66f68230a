"""Assembles the one source that both CUDA and OpenCL compile."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tensorgen_server.bits import philox
from tensorgen_server.operations import common
from tensorgen_server.operations.common.polynomials import LN2, POLYNOMIALS, ROOT_HALF_BITS
from tensorgen_server.operations.declaration import NativeOperation

NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")


def _initialiser(values: Any, suffix: str) -> str:
    if isinstance(values, float):
        return values.hex() + suffix
    return "{" + ", ".join(_initialiser(value, suffix) for value in values) + "}"


def _float_constants() -> str:
    defines = [f"#define ROOT_HALF_{8 * size} {bits}" for size, bits in ROOT_HALF_BITS.items()]
    tables = [
        f"CONSTANT {kind} {name.upper()}_{bits}{''.join(f'[{length}]' for length in np.shape(values))} = "
        f"{_initialiser(values, suffix)};"
        for kind, bits, suffix in (("float", 32, "f"), ("double", 64, ""))
        for name, values in POLYNOMIALS[f"float{bits}"].items()
    ]
    return "\n".join([f"#define LN2 {LN2.hex()}", *defines, *tables, ""])


def _shared(name: str) -> str:
    return Path(common.__file__).with_name(name).read_text()


def program(operations: Iterable[NativeOperation]) -> str:
    """Returns the source code for these operations."""
    chosen = list(operations)
    has_floats = any(operation.needs_floats for operation in chosen)
    defines = {
        "HAS_FLOATS": int(has_floats),
        "PHILOX_ROUNDS": philox.ROUNDS,
        **{f"PHILOX_M{at}": f"{value}u" for at, value in enumerate(philox.MULTIPLIERS)},
    }
    return "\n".join(
        [
            *(f"#define {name} {value}" for name, value in defines.items()),
            _shared("dialect.h"),
            _shared("device.cl"),
            _float_constants() + _shared("floats.cl") if has_floats else "",
            *(operation.device_source for operation in chosen),
        ]
    )
