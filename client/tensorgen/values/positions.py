"""The layouts of a generator's position, which the server reads and a live generator is turned into."""

from __future__ import annotations

import struct
import zlib
from typing import Any

import numpy as np

from tensorgen.values.errors import InvalidArgument, Unsupported

TWISTER_WORDS = 624
WINDOW_BYTES = 4 * TWISTER_WORDS
"""A twister's last words, oldest first and untempered."""

SPARE_NORMAL = struct.Struct("<d")
"""After the window, if the last pair of normal values has one left."""

PCG_STATE = struct.Struct("<16s?I")
"""PCG64's state, whether half a draw is saved, and that half."""

_PCG_NUMBER_BYTES = 16
_MIDDLE, _TWIST, _UPPER, _LOWER = 397, 0x9908B0DF, 0x80000000, 0x7FFFFFFF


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


def twister_position(words: Any, used: int, spare: float | None) -> bytes:
    """The frameworks make 624 words ahead. A position has the 624 before the next, so the recurrence runs backwards."""
    line = np.zeros(2 * TWISTER_WORDS - used, "<u4")
    line[TWISTER_WORDS - used :] = words
    for stop in range(TWISTER_WORDS - used, 0, 1 - _MIDDLE):  # as many at a time as depend only on known words
        start = max(stop + 1 - _MIDDLE, 0)
        twisted = line[start + TWISTER_WORDS : stop + TWISTER_WORDS] ^ line[start + _MIDDLE : stop + _MIDDLE]
        joined = np.where(twisted & _UPPER, ((twisted ^ _TWIST) << 1) | 1, twisted << 1)
        line[start:stop] = joined & _UPPER
        line[start + 1 : stop + 1] = (line[start + 1 : stop + 1] & _UPPER) | (joined & _LOWER)
    if not used and line[TWISTER_WORDS] != words[0]:
        raise Unsupported("this twister's next word was set by hand: draw a number from it first", field="like")
    return line[:TWISTER_WORDS].tobytes() + (b"" if spare is None else SPARE_NORMAL.pack(spare))


def twister_of(position: bytes) -> tuple[Any, float, bool]:
    """The words, all of them used, and a spare normal value and whether it is one."""
    if len(position) not in (WINDOW_BYTES, WINDOW_BYTES + SPARE_NORMAL.size):
        raise bad_state(position)
    rest = position[WINDOW_BYTES:]
    return np.frombuffer(position, "<u4", TWISTER_WORDS), SPARE_NORMAL.unpack(rest)[0] if rest else 0.0, bool(rest)


def legacy_position(legacy: Any) -> bytes:
    """Returns the position of a RandomState."""
    _, words, used, has_spare, spare = legacy.get_state()
    return twister_position(words, used, spare if has_spare else None)


def set_legacy(legacy: Any, position: bytes) -> None:
    """Sets a RandomState to a position."""
    words, spare, has_spare = twister_of(position)
    legacy.set_state(("MT19937", words.tolist(), TWISTER_WORDS, int(has_spare), spare))


def checksum(data: bytes) -> int:
    """CRC-32, which every language has."""
    return zlib.crc32(data)
