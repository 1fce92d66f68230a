"""Frames response messages by hand, since protobuf would copy their data twice at each end.

All responses share their field numbers, and the data comes last: a frame is a small protobuf message, the tag and
length of the data, and the data. It is valid protobuf, and any other layout is read with copies.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeVar

from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import ProtocolError
from tensorgen.values.positions import checksum
from tensorgen.values.requests import STATE_VERSION
from tensorgen.wire.writers import length_delimited, varint

_HEADER, _NEXT_STATE, _OFFSET, _DATA = 0x0A, 0x12, 0x18, 0x22

_R = TypeVar("_R", pb.FetchResponse, pb.BatchResponse)


def prefix(headers: Sequence[bytes], offset: int, nbytes: int) -> bytes:
    """What stands before `nbytes` of data. Its length is a multiple of 8, so kernels write aligned elements."""
    head = b"".join([length_delimited(_HEADER, header) for header in headers])
    return head + _tail(len(head) % 8, offset, nbytes)


@functools.lru_cache(maxsize=1024)
def _tail(start: int, offset: int, nbytes: int) -> bytes:
    tail = b"%c%b%c%b" % (_OFFSET, varint(offset), _DATA, varint(nbytes))
    # The last of several offset fields counts, so a first one, a zero of 1 to 8 groups, serves as padding.
    return b"%c%b\0%b" % (_OFFSET, b"\x80" * (-(start + len(tail) + 2) % 8), tail)


def state_field(position: bytes) -> bytes:
    """A generator's next state, to stand before a prefix."""
    state = pb.GeneratorState(version=STATE_VERSION, position=position, checksum=checksum(position))
    return length_delimited(_NEXT_STATE, state.SerializeToString())


def parse(kind: type[_R], raw: bytes, likely_bytes: int) -> tuple[_R, memoryview]:
    """A response, and its data. If that comes last and has the likely size, it is only a view of `raw`."""
    key, start = b"%c%b" % (_DATA, varint(likely_bytes)), len(raw) - likely_bytes
    if start > 0 and raw.endswith(key, 0, start):
        try:  # which succeeds only if the key starts a field
            return kind.FromString(raw[: start - len(key)]), memoryview(raw)[start:]
        except DecodeError:
            pass
    try:
        message = kind.FromString(raw)
    except DecodeError as error:
        raise ProtocolError(f"the server sent a message that is not a response: {error}") from None
    return message, memoryview(message.data)
