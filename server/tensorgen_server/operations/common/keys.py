"""Derives a stream's key from its seed. Also handles a native generator's state: its number of calls so far."""

from __future__ import annotations

import functools
import hashlib
import struct
from typing import TypeAlias

from tensorgen.values.errors import InvalidArgument

Key: TypeAlias = tuple[int, int, int, int]
"""Philox's two key words, then the two upper words of its counter."""

NO_KEY: Key = (0, 0, 0, 0)

_NUMBERS = struct.Struct("<3Q")
_WORDS = struct.Struct("<4I")
_CALL = struct.Struct("<Q")


def key_of(operation: str, seed: int, stream: int, call: int = 0) -> Key:
    """Returns the 128-bit key for this operation, seed, stream and call."""
    digest = _prefix_hash(operation).copy()
    digest.update(_NUMBERS.pack(seed, stream, call))
    return _WORDS.unpack_from(digest.digest())


@functools.cache
def _prefix_hash(operation: str) -> hashlib._Hash:
    """Returns a hash of the operation's prefix. Copying a hash is faster than starting a new one."""
    return hashlib.sha256(b"tensorgen/1/" + operation.encode())


def state_after(state: bytes) -> bytes:
    """Returns a native generator's state after one more call."""
    return _CALL.pack((calls_made(state) + 1) % 2**64)


def calls_made(state: bytes | None) -> int:
    """Returns the call number in a state, or 0 for a call without a generator."""
    if not state:
        return 0
    if len(state) != _CALL.size:
        raise InvalidArgument.about("generator.position", state, "the state of a native generator")
    return int.from_bytes(state, "little")
