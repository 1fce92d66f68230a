"""The layouts of a generator's position, which the server reads and a live generator is turned into."""

from __future__ import annotations

import struct
import zlib
from typing import Any

import numpy as np

from tensorgen.values.errors import InvalidArgument

WINDOW_BYTES = 2496
"""A twister's last words, oldest first and untempered."""

SPARE_NORMAL = struct.Struct("<d")
"""After the window, if the last pair of normal values has one left."""

PCG_STATE = struct.Struct("<16s?I")
"""PCG64's state, whether half a draw is saved, and that half."""

_PCG_NUMBER_BYTES = 16


def bad_state(position: bytes) -> InvalidArgument:
    """The error for a generator's position that is not this profile's."""
    return InvalidArgument.about("generator.position", position, "a state that a call in this profile returned")


def pcg_at(seed: Any, position: bytes) -> np.random.PCG64:
    """A PCG64, of a seed or a seed sequence, at a position. That ends in the increment, unless it is the seed's."""
    bits = np.random.PCG64(seed)
    if position:
        increment = position[PCG_STATE.size :]
        if len(position) != PCG_STATE.size and not (len(increment) == _PCG_NUMBER_BYTES and increment[0] % 2):
            raise bad_state(position)
        state: Any = bits.state
        number, has_half, state["uinteger"] = PCG_STATE.unpack_from(position)
        state["has_uint32"], state["state"]["state"] = int(has_half), int.from_bytes(number, "little")
        if increment:
            state["state"]["inc"] = int.from_bytes(increment, "little")
        bits.state = state
    return bits


def pcg_position(state: Any, *, has_increment: bool) -> bytes:
    """The position of a PCG64 that has this `state`."""
    number, increment = (state["state"][key].to_bytes(_PCG_NUMBER_BYTES, "little") for key in ("state", "inc"))
    has_half = state["has_uint32"]
    return PCG_STATE.pack(number, has_half, has_half and state["uinteger"]) + (increment if has_increment else b"")


def checksum(data: bytes) -> int:
    """CRC-32, which every language has."""
    return zlib.crc32(data)
