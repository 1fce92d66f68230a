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


def twister_position(words: list[int], used: int, spare: float | None) -> bytes:
    """The frameworks make 624 words ahead. A position has the 624 before the next, so the recurrence runs backwards."""
    line = [0] * (TWISTER_WORDS - used) + words
    for at in reversed(range(TWISTER_WORDS - used)):
        twisted = line[at + TWISTER_WORDS] ^ line[at + _MIDDLE]
        joined = ((twisted ^ _TWIST) << 1) | 1 if twisted & _UPPER else twisted << 1
        line[at], line[at + 1] = joined & _UPPER, (line[at + 1] & _UPPER) | (joined & _LOWER)
    if not used and line[TWISTER_WORDS] != words[0]:
        raise Unsupported("this twister's next word was set by hand: draw a number from it first", field="like")
    return np.array(line[:TWISTER_WORDS], "<u4").tobytes() + (b"" if spare is None else SPARE_NORMAL.pack(spare))


def twister_of(position: bytes) -> tuple[Any, float, bool]:
    """The words, all of them used, and a spare normal value and whether it is one."""
    if len(position) not in (WINDOW_BYTES, WINDOW_BYTES + SPARE_NORMAL.size):
        raise bad_state(position)
    rest = position[WINDOW_BYTES:]
    return np.frombuffer(position, "<u4", TWISTER_WORDS), SPARE_NORMAL.unpack(rest)[0] if rest else 0.0, bool(rest)


def legacy_position(legacy: Any) -> bytes:
    """Returns the position of a RandomState."""
    _, words, used, has_spare, spare = legacy.get_state()
    return twister_position(words.tolist(), used, spare if has_spare else None)


def set_legacy(legacy: Any, position: bytes) -> None:
    """Sets a RandomState to a position."""
    words, spare, has_spare = twister_of(position)
    legacy.set_state(("MT19937", words.tolist(), TWISTER_WORDS, int(has_spare), spare))


def checksum(data: bytes) -> int:
    """CRC-32, which every language has."""
    return zlib.crc32(data)
