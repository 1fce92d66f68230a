"""Launches normal on CUDA and OpenCL."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.device import FIELDS, KernelCall
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.normal.plan import Bell
from tensorgen_server.operations.normal.polynomials import LN2, POLYNOMIALS, ROOT_HALF_BITS

_BELL = struct.Struct("<10d2qf4xf4x")


def _initialiser(values: Any, suffix: str) -> str:
    if isinstance(values, float):
        return values.hex() + suffix
    return "{" + ", ".join(_initialiser(value, suffix) for value in values) + "}"


def _definitions() -> str:
    defines = [f"#define ROOT_HALF_{8 * size} {bits}" for size, bits in ROOT_HALF_BITS.items()]
    tables = [
        f"CONSTANT {kind} {name.upper()}_{bits}{''.join(f'[{length}]' for length in np.shape(values))} = "
        f"{_initialiser(values, suffix)};"
        for kind, bits, suffix in (("float", 32, "f"), ("double", 64, ""))
        for name, values in POLYNOMIALS[f"float{bits}"].items()
    ]
    return "\n".join([f"#define LN2 {LN2.hex()}", *defines, *tables, ""])


DEFINITIONS = _definitions()


def call_of(bell: Bell, _: Key, dtype: DType) -> KernelCall:
    singles, vector_kernel = ((bell.mean, bell.std), f"normal_{dtype}") if bell.words == 1 else ((0.0, 0.0), None)
    fields = struct.unpack(f"<{FIELDS}q", _BELL.pack(*bell, *singles))
    return KernelCall(f"normal_{bell.words}", fields, vector_kernel=vector_kernel)
