"""Takes the long lists out of a large request, in steps, before protobuf parses the rest.

Protobuf would parse 32 MiB in one call, make an object of every two bytes that are an empty message, and hand lists
over one Python number at a time. Only a batch's items and lists of indices, weights and sizes have reason to be large,
so what is left of a request must be small.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import DTypeLike

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.arguments import Array
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.numbers import KINDS
from tensorgen.values.steps import Steps, parts
from tensorgen.wire.frames import field_start

MAX_BYTES_BESIDE_LISTS = 96 * 2**10
"""The limit for one tensor or batch item. An item with 4,096 unpacked seeds and streams can need 80 KiB."""

FIELDS_PER_STEP = 256

INDICES = "values"
Lists: TypeAlias = dict[str, list[memoryview | bytearray]]
"""The bytes of each list in pieces, by the name of its field."""

_MIN_VIEW_BYTES = 4096
_VARINT = 0
_FIXED64 = 1
_DELIMITED = 2
_FIXED32 = 5
_FIXED_WIDTHS = {_FIXED64: 8, _FIXED32: 4}


class Field(NamedTuple):
    """One field of a serialised message."""

    number: int
    wire_type: int
    encoded: memoryview
    """The tag, the length and the payload."""
    payload: memoryview

    @property
    def is_delimited(self) -> bool:
        """Whether it is a message, a string or packed numbers."""
        return self.wire_type == _DELIMITED


def _varint(raw: memoryview, at: int) -> tuple[int, int]:
    """Returns a varint's value and its end."""
    value = 0
    for count, byte in enumerate(raw[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise DecodeError


def fields(raw: memoryview) -> Iterator[Field]:
    """Yields the fields of one message."""
    at = 0
    while at < len(raw):
        tag, start = _varint(raw, at)
        number, wire_type = divmod(tag, 8)
        if wire_type == _DELIMITED:
            length, start = _varint(raw, start)
            end = start + length
        elif wire_type == _VARINT:
            _, end = _varint(raw, start)
        elif wire_type in _FIXED_WIDTHS:
            end = start + _FIXED_WIDTHS[wire_type]
        else:
            raise DecodeError
        if end > len(raw):
            raise DecodeError
        yield Field(number, wire_type, raw[at:end], raw[start:end])
        at = end


def keep(kept: bytearray, field: bytes | memoryview) -> None:
    """Adds a field to the part of a request that protobuf will parse."""
    if len(kept) + len(field) > MAX_BYTES_BESIDE_LISTS:
        expected = f"at most {MAX_BYTES_BESIDE_LISTS:,} bytes for each tensor or item, beside its lists"
        raise InvalidArgument.about("request", f"{len(kept) + len(field):,} bytes or more", expected)
    kept += field


def cut_out(raw: memoryview, descriptor: Any, lists: Lists) -> Steps[bytes]:
    """Returns a message without its indices, weights and sizes, which are added to `lists`."""
    kept = bytearray()
    chosen = None
    for count, field in enumerate(fields(raw), 1):
        declared = descriptor.fields_by_number.get(field.number)
        is_list = declared and (declared.name in KINDS or descriptor is pb.IndexList.DESCRIPTOR)
        is_message = declared and declared.message_type and field.is_delimited
        if is_list and field.wire_type in (_FIXED64, _DELIMITED):
            _add_numbers(lists.setdefault(declared.name, []), field.payload)
        elif is_message and (declared.containing_oneof or declared.name in ("selection", "indices")):
            if declared.containing_oneof and chosen != field.number:  # only the last member of a oneof counts
                chosen = field.number
                lists.clear()
            inner = yield from cut_out(field.payload, declared.message_type, lists)
            keep(kept, field_start(field.number, len(inner)) + inner)
            yield
        else:
            keep(kept, field.encoded)
        if count % FIELDS_PER_STEP == 0:
            yield
    return bytes(kept)


def _add_numbers(pieces: list[memoryview | bytearray], payload: memoryview) -> None:
    """Appends numbers to a list, merging short runs. Unpacked numbers come singly, and a view takes 200 bytes."""
    if len(payload) % 8:
        raise DecodeError
    if len(payload) >= _MIN_VIEW_BYTES:
        pieces.append(payload)
    elif pieces and isinstance(pieces[-1], bytearray) and len(pieces[-1]) < _MIN_VIEW_BYTES:
        pieces[-1] += payload
    else:
        pieces.append(bytearray(payload))


def arrays(pieces: Iterable[memoryview | bytearray], dtype: DTypeLike) -> Iterator[Array]:
    """Yields a list's numbers as views that are each at most one step long."""
    for piece in pieces:
        values = np.frombuffer(piece, dtype)
        yield from (values[part] for part in parts(values.size))
