"""The byte layouts of a generator's position in each profile. The SDK and the server both read and write them."""

from __future__ import annotations

import struct
import zlib
from typing import Any

import numpy as np

from tensorgen.values.errors import InvalidArgument, Unsupported

TWISTER_WORDS = 624
WINDOW_BYTES = 4 * TWISTER_WORDS
"""The size of a Mersenne Twister's position: its last 624 output words, oldest first and untempered."""

SPARE_NORMAL = struct.Struct("<d")
"""Follows the words if the last pair of normal values has one value left."""

PCG_STATE = struct.Struct("<16s?I")
"""PCG64's state, a flag that says whether 32 bits of the last draw are unused, and those bits."""

_PCG_NUMBER_BYTES = 16

# The constants of MT19937.
_MIDDLE = 397
_TWIST = 0x9908B0DF
_UPPER = 0x80000000
_LOWER = 0x7FFFFFFF


def bad_state(position: bytes) -> InvalidArgument:
    """Returns the error for a position that does not belong to this profile."""
    return InvalidArgument.about("generator.position", position, "a state that a call in this profile returned")


def pcg_at(seed: Any, position: bytes) -> np.random.PCG64:
    """Returns a PCG64 that is seeded with `seed` and moved to `position`.

    A position ends with the generator's increment if that is not the increment that the seed gives.
    """
    bits = np.random.PCG64(seed)
    if position:
        increment = position[PCG_STATE.size :]
        if len(position) != PCG_STATE.size and not (len(increment) == _PCG_NUMBER_BYTES and increment[0] % 2):
            raise bad_state(position)
        state: Any = bits.state
        number, has_half, state["uinteger"] = PCG_STATE.unpack_from(position)
        state["has_uint32"] = int(has_half)
        state["state"]["state"] = int.from_bytes(number, "little")
        if increment:
            state["state"]["inc"] = int.from_bytes(increment, "little")
        bits.state = state
    return bits


def pcg_position(state: Any, *, has_increment: bool) -> bytes:
    """Returns the position of a PCG64 that has this `state`."""
    number, increment = (state["state"][key].to_bytes(_PCG_NUMBER_BYTES, "little") for key in ("state", "inc"))
    has_half = state["has_uint32"]
    return PCG_STATE.pack(number, has_half, has_half and state["uinteger"]) + (increment if has_increment else b"")


def twister_position(words: Any, used: int, spare: float | None) -> bytes:
    """Returns the position of a Mersenne Twister that has output `used` of its 624 `words`.

    A framework computes 624 words ahead, but a position holds the 624 words before the next output. This function
    recovers the earlier words by running the recurrence backwards.
    """
    line = np.zeros(2 * TWISTER_WORDS - used, "<u4")
    line[TWISTER_WORDS - used :] = words
    for stop in range(TWISTER_WORDS - used, 0, 1 - _MIDDLE):  # each block depends only on known words
        start = max(stop + 1 - _MIDDLE, 0)
        twisted = line[start + TWISTER_WORDS : stop + TWISTER_WORDS] ^ line[start + _MIDDLE : stop + _MIDDLE]
        joined = np.where(twisted & _UPPER, ((twisted ^ _TWIST) << 1) | 1, twisted << 1)
        line[start:stop] = joined & _UPPER
        line[start + 1 : stop + 1] = (line[start + 1 : stop + 1] & _UPPER) | (joined & _LOWER)
    if not used and line[TWISTER_WORDS] != words[0]:
        raise Unsupported("this twister's next word was set by hand: draw a number from it first", field="like")
    return line[:TWISTER_WORDS].tobytes() + (b"" if spare is None else SPARE_NORMAL.pack(spare))


def twister_of(position: bytes) -> tuple[Any, float, bool]:
    """Returns a position's words, which count as all used, its spare normal value, and whether it has that value."""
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
    """Returns the CRC-32 of the data. Every language has that checksum, so any client can compute it."""
    return zlib.crc32(data)
