"""Converts a plan's constants to the arguments of a CUDA or OpenCL kernel."""

from __future__ import annotations

import struct
from typing import NamedTuple

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.bits.philox import INCREMENTS, LOW, ROUNDS
from tensorgen_server.operations.common.constants import LocationScale
from tensorgen_server.operations.common.keys import Key

FIELDS = 14
"""The space for an operation's parameters, in 64-bit words."""

VECTOR_BYTES = 16
"""The number of bytes that a thread of a vector kernel stores at once."""

_LAUNCH = struct.Struct(f"<6q{2 + 2 * ROUNDS}I{FIELDS}q")


class KernelCall(NamedTuple):
    """A kernel's name, and the arguments that it takes from a plan."""

    kernel: str
    fields: tuple[int, ...]
    table: Array | None = None
    vector_kernel: str | None = None
    """A faster kernel for the dtype.

    It needs a contiguous range that starts at a Philox block and an aligned address.
    """


def location_scale_call(name: str, line: LocationScale, dtype: DType) -> KernelCall:
    """Returns the call of an operation's `LOCATION_SCALE_KERNELS`."""
    numbers = line.loc, line.scale, line.least if line.least > 0 else 0.0
    if dtype is DType.FLOAT64:
        return KernelCall(f"{name}_2", struct.unpack("<3q", struct.pack("<3d", *numbers)))
    return KernelCall(f"{name}_1", struct.unpack("<3I", struct.pack("<3f", *numbers)), vector_kernel=f"{name}_{dtype}")


def pack_launch(position: int, count: int, contiguous: bool, dtype: DType, key: Key, fields: tuple[int, ...]) -> bytes:
    """Returns the bytes of the `Launch` struct in device.cl."""
    layout = dtype.itemsize, dtype.precision if dtype.is_float else 0, dtype.tiny_exponent
    round_keys = [(key[half] + number * INCREMENTS[half]) & LOW for number in range(ROUNDS) for half in (0, 1)]
    padding = [0] * (FIELDS - len(fields))
    return _LAUNCH.pack(position, count, contiguous, *layout, *key[2:], *round_keys, *fields, *padding)
