"""Frames response messages by hand, since protobuf would copy their data twice at each end.

All responses share their field numbers, and the data comes last: a frame is a small protobuf message, the tag and
length of the data, and the data. It is valid protobuf, and any other layout goes to the generated parser.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.errors import ProtocolError
from tensorgen.values.positions import checksum
from tensorgen.values.requests import STATE_VERSION

_HEADER, _NEXT_STATE, _OFFSET, _DATA = 0x0A, 0x12, 0x18, 0x22


class Frame(NamedTuple):
    """One response message."""

    headers: Sequence[pb.TensorHeader]
    next_state: pb.GeneratorState | None
    offset: int
    data: memoryview


def _varint(value: int, width: int = 1) -> bytes:
    """A varint, lengthened with redundant zero groups to at least `width` bytes."""
    if value < 0x80 and width == 1:
        return b"%c" % value
    if value < 0x4000 and width == 1:
        return b"%c%c" % ((value & 0x7F) | 0x80, value >> 7)
    groups = bytearray()
    while value > 0x7F or len(groups) < width - 1:
        groups.append((value & 0x7F) | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)


def length_delimited(tag: int, payload: bytes) -> bytes:
    """A protobuf field that holds bytes, a message or packed numbers."""
    if len(payload) < 0x80 and tag < 0x80:
        return b"%c%c%b" % (tag, len(payload), payload)
    return b"%b%b%b" % (_varint(tag), _varint(len(payload)), payload)


def prefix(headers: Sequence[bytes], offset: int, nbytes: int) -> bytes:
    """What stands before `nbytes` of data. Its length is a multiple of 8, so kernels write aligned elements."""
    head = b"".join([length_delimited(_HEADER, header) for header in headers])
    tail = b"%c%b%c%b" % (_OFFSET, _varint(offset), _DATA, _varint(nbytes))
    # The last of several offset fields counts, so a first one, of 2 to 9 bytes, serves as padding.
    padding = -(len(head) + len(tail) + 2) % 8 + 2
    return b"%b%c%b%b" % (head, _OFFSET, _varint(0, padding - 1), tail)


def whole(headers: Sequence[bytes], offset: int, data: memoryview) -> bytes:
    """A message with a copy of its data."""
    start = b"%c%b" % (_OFFSET, _varint(offset)) if offset else b""
    return b"".join(
        [*[length_delimited(_HEADER, header) for header in headers], start, b"%c" % _DATA, _varint(len(data)), data]
    )


def state_field(position: bytes) -> bytes:
    """A generator's next state, to stand before a prefix."""
    state = pb.GeneratorState(version=STATE_VERSION, position=position, checksum=checksum(position))
    return length_delimited(_NEXT_STATE, state.SerializeToString())


def read_varint(raw: bytes | memoryview, at: int, bits: int = 63) -> tuple[int, int]:
    """A varint's value and end. IndexError if it is cut short, or is longer than these bits need."""
    value = 0
    for shift in range(0, bits, 7):
        byte = raw[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise IndexError


def _parse_usual(raw: bytes) -> Frame | None:
    headers: list[pb.TensorHeader] = []
    state, offset, at = None, 0, 0
    while at < len(raw):
        tag = raw[at]
        value, at = (raw[at + 1], at + 2) if raw[at + 1] < 0x80 else read_varint(raw, at + 1)
        if tag == _OFFSET:
            offset = value
            continue
        end = at + value
        if tag == _DATA and end == len(raw):
            return Frame(headers, state, offset, memoryview(raw)[at:])
        if tag == _HEADER and end < len(raw):
            headers.append(pb.TensorHeader.FromString(raw[at:end]))
        elif tag == _NEXT_STATE and end < len(raw) and state is None:
            state = pb.GeneratorState.FromString(raw[at:end])
        else:
            break
        at = end
    return None


def parse(raw: bytes) -> Frame:
    """Reads any of the response messages. The data is a view of `raw`."""
    try:
        if (frame := _parse_usual(raw)) is not None:
            return frame
    except (IndexError, DecodeError):
        pass
    try:
        batch, single = pb.BatchResponse.FromString(raw), pb.FetchResponse.FromString(raw)
    except DecodeError as error:
        raise ProtocolError(f"the server sent a message that is not a response: {error}") from None
    state = single.next_state if single.HasField("next_state") else None
    return Frame(list(batch.headers), state, batch.offset, memoryview(batch.data))
