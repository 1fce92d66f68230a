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
from tensorgen.wire import encode
from tensorgen.wire.writers import length_delimited, varint

_HEADER, _NEXT_STATE = 0x0A, 0x12
_OFFSET, _DATA = b"\x18", b"\x22"

_PADDINGS = [_OFFSET + b"\x80" * (-(length + 2) % 8) + b"\0" for length in range(8)]
"""By the length of the rest, modulo 8. The last of several offset fields counts, so a first one serves as padding."""

_header_field = functools.partial(length_delimited, _HEADER)

_R = TypeVar("_R", pb.FetchResponse, pb.BatchResponse)


def prefix(headers: Sequence[bytes], offset: int, nbytes: int) -> bytes:
    """What stands before `nbytes` of data. Its length is a multiple of 8, so kernels write aligned elements."""
    head = b"".join(map(_header_field, headers))
    tail = _OFFSET + varint(offset) + _DATA + varint(nbytes)
    return head + _PADDINGS[(len(head) + len(tail)) % 8] + tail


def state_field(position: bytes) -> bytes:
    """A generator's next state, to stand before a prefix."""
    return length_delimited(_NEXT_STATE, encode.generator_state(position, has_checksum=True))


def parse(kind: type[_R], raw: bytes, likely_bytes: int) -> tuple[_R, memoryview]:
    """A response, and its data. If that comes last and has the likely size, it is only a view of `raw`."""
    key, start = _DATA + varint(likely_bytes), len(raw) - likely_bytes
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
