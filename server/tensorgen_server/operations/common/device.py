"""How a plan's constants become the arguments of a kernel in the device source."""

from __future__ import annotations

import struct
from typing import NamedTuple

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.operations.common.keys import Key

FIELDS = 14
"""The room for an operation's parameters, in 64-bit words."""

_LAUNCH = struct.Struct(f"<{10 + FIELDS}q")


class KernelCall(NamedTuple):
    """A kernel and what it takes from a plan."""

    kernel: str
    fields: tuple[int, ...]
    table: Array | None = None
    quad_kernel: str | None = None
    """A quicker one, for whole blocks of a contiguous stretch at an aligned address."""


def pack_launch(position: int, count: int, contiguous: bool, dtype: DType, key: Key, fields: tuple[int, ...]) -> bytes:
    """The source's `Launch`."""
    layout = dtype.itemsize, dtype.precision * dtype.is_float, dtype.tiny_exponent
    return _LAUNCH.pack(position, count, contiguous, *layout, *key, *fields, *[0] * (FIELDS - len(fields)))
