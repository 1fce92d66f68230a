"""Writes and reads the bulk fields of messages, which protobuf would copy several times or convert number by number.

The bytes on the wire are exactly those that protobuf writes. All responses use the same field numbers, and `data` is
last. A response is therefore a small serialised message, then the tag and length of the data, and then the data.
"""

from __future__ import annotations

from typing import TypeVar

from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import ProtocolError

_DATA = pb.FetchResponse.DATA_FIELD_NUMBER
_LENGTH_DELIMITED = 2

_R = TypeVar("_R", pb.FetchResponse, pb.BatchResponse)


def _varint(value: int) -> bytes:
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)


def field_start(number: int, length: int) -> bytes:
    """Returns the tag and length that precede a field of bytes, a nested message or packed numbers."""
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(length)


def serialise(message: pb.FetchResponse | pb.BatchResponse, data: memoryview) -> bytes:
    """Returns the bytes of a response with this data, which is copied once."""
    start = field_start(_DATA, len(data)) if data else b""
    return b"".join((message.SerializeToString(), start, data))


def parse(kind: type[_R], raw: bytes, likely_bytes: int) -> tuple[_R, memoryview]:
    """Returns a response and its data. If the data comes last and has the likely size, it is not copied."""
    key, start = field_start(_DATA, likely_bytes), len(raw) - likely_bytes
    if start > 0 and raw.endswith(key, 0, start):
        try:  # the prefix parses only if the key really starts a field
            return kind.FromString(raw[: start - len(key)]), memoryview(raw)[start:]
        except DecodeError:
            pass
    try:
        message = kind.FromString(raw)
    except DecodeError as error:
        raise ProtocolError(f"the server sent a message that is not a response: {error}") from None
    return message, memoryview(message.data)
