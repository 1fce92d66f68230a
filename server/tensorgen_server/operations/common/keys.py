"""From a seed to the key of its stream, and a native generator's state: the number of calls made so far."""

from __future__ import annotations

import functools
import hashlib
import struct
from typing import TypeAlias

from tensorgen.values.errors import InvalidArgument

Key: TypeAlias = tuple[int, int, int, int]
"""Philox's two key words, then the two upper words of its counter."""

NO_KEY: Key = (0, 0, 0, 0)

_NUMBERS, _WORDS, _CALL = struct.Struct("<3Q"), struct.Struct("<4I"), struct.Struct("<Q")


def key_of(operation: str, seed: int, stream: int, call: int = 0) -> Key:
    """128 bits that set this seed, stream, call and operation apart from every other."""
    digest = _begun(operation).copy()
    digest.update(_NUMBERS.pack(seed, stream, call))
    return _WORDS.unpack_from(digest.digest())


@functools.cache
def _begun(operation: str) -> hashlib._Hash:
    """To copy a hash is quicker than to start one."""
    return hashlib.sha256(b"tensorgen/1/" + operation.encode())


def state_after(state: bytes) -> bytes:
    """A native generator's state after one more call."""
    return _CALL.pack((calls_made(state) + 1) % 2**64)


def calls_made(state: bytes | None) -> int:
    """The call number in a state; 0 for a lone call."""
    if not state:
        return 0
    if len(state) != _CALL.size:
        raise InvalidArgument.about("generator.position", state, "the state of a native generator")
    return int.from_bytes(state, "little")
