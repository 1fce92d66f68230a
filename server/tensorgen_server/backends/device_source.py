"""Puts together the one source that CUDA and OpenCL compile."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from tensorgen_server.bits import philox
from tensorgen_server.operations import common
from tensorgen_server.operations.declaration import NativeOperation

NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")


def program(operations: Iterable[NativeOperation]) -> str:
    """The source of these operations."""
    chosen = list(operations)
    defines = {
        "HAS_FLOATS": int(any(operation.needs_floats for operation in chosen)),
        "PHILOX_ROUNDS": philox.ROUNDS,
        **{f"PHILOX_M{at}": f"{value}u" for at, value in enumerate(philox.MULTIPLIERS)},
    }
    return "\n".join(
        [
            *(f"#define {name} {value}" for name, value in defines.items()),
            *(Path(common.__file__).with_name(name).read_text() for name in ("dialect.h", "device.cl")),
            *(operation.device_source for operation in chosen),
        ]
    )
