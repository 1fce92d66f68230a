"""Takes a large request apart before protobuf sees it.

Parsing makes an object of every two bytes that are an empty message, so 32 MiB can become 2 GiB in one long call. Only
a batch's items and lists of indices, weights and sizes have reason to be large. They are cut out here, and what is left
must be small.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from tensorgen.v1 import tensor_service_pb2 as pb
from tensorgen.values.arguments import Array
from tensorgen.values.errors import InvalidArgument
from tensorgen.values.numbers import KINDS
from tensorgen.values.steps import STEP, Steps, parts
from tensorgen.wire.writers import DELIMITED, FIXED32, FIXED64, VARINT, length_delimited
from tensorgen_server.service.unknown_fields import unknown_field

MOST_BESIDE_INDICES = 96 * 2**10
"""The most bytes of one item beside its lists. With 4,096 seeds and streams, not packed, it can need 80 KiB."""

FIELDS_PER_STEP = 256

INDICES = "indices"
Lists: TypeAlias = dict[str, list[memoryview | bytearray]]
"""What was cut out: serialised IndexLists under INDICES, and the bytes of weights and sizes under their names."""

_LEAST_VIEW = 4096

_FIXED_WIDTHS = {FIXED64: 8, FIXED32: 4}
_TOWARDS_INDICES = ("selection", "indices")
_UNPACKED = np.dtype([("tag", "u1"), ("value", "<i8")])
_UNPACKED_TAG = (pb.IndexList.VALUES_FIELD_NUMBER << 3) | FIXED64


class Field(NamedTuple):
    """One field, as it lies in a message's bytes."""

    number: int
    wire_type: int
    whole: memoryview
    payload: memoryview

    @property
    def is_delimited(self) -> bool:
        """Whether it is a message, a string or packed numbers."""
        return self.wire_type == DELIMITED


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


def fields(raw: memoryview) -> Iterator[Field]:
    """The fields of one message."""
    at = 0
    while at < len(raw):
        try:
            tag, start = read_varint(raw, at)
            number, wire_type = divmod(tag, 8)
            if wire_type == DELIMITED:
                length, start = read_varint(raw, start)
                end = start + length
            elif wire_type == VARINT:
                _, end = read_varint(raw, start, bits=64)
            else:
                end = start + _FIXED_WIDTHS[wire_type]
        except (IndexError, KeyError):
            raise DecodeError from None
        if end > len(raw):
            raise DecodeError
        yield Field(number, wire_type, raw[at:end], raw[start:end])
        at = end


def append_small(kept: bytearray, field: bytes | memoryview) -> None:
    """Adds to the part of a request that protobuf will parse."""
    if len(kept) + len(field) > MOST_BESIDE_INDICES:
        expected = f"at most {MOST_BESIDE_INDICES:,} bytes for each tensor or item, beside its lists"
        raise InvalidArgument.about("request", f"{len(kept) + len(field):,} bytes or more", expected)
    kept += field


def cut_out_lists(raw: memoryview, descriptor: Any, lists: Lists) -> Steps[bytes]:
    """A message whose IndexList, weights and sizes are left empty. What they held goes to `lists`."""
    kept, chosen = bytearray(), None
    for count, field in enumerate(fields(raw), 1):
        declared = descriptor.fields_by_number.get(field.number)
        is_message = declared and declared.message_type and field.is_delimited
        if declared and declared.name in KINDS and field.wire_type in (FIXED64, DELIMITED):
            _add_numbers(lists.setdefault(declared.name, []), field.payload)
        elif is_message and (declared.containing_oneof or declared.name in _TOWARDS_INDICES):
            if declared.containing_oneof and chosen != field.number:  # of a oneof's members only the last counts
                chosen = field.number
                lists.clear()
            inner = b""
            if declared.message_type is pb.IndexList.DESCRIPTOR:
                lists.setdefault(INDICES, []).append(field.payload)
            else:
                inner = yield from cut_out_lists(field.payload, declared.message_type, lists)
            append_small(kept, length_delimited((field.number << 3) | DELIMITED, inner))
            yield
        else:
            append_small(kept, field.whole)
        if count % FIELDS_PER_STEP == 0:
            yield
    return bytes(kept)


def _add_numbers(pieces: list[memoryview | bytearray], payload: memoryview) -> None:
    """Numbers that are not packed come one by one, and a view of each would take twenty times its room."""
    if len(payload) % 8:
        raise DecodeError
    if len(payload) >= _LEAST_VIEW:
        pieces.append(payload)
    elif pieces and isinstance(pieces[-1], bytearray) and len(pieces[-1]) < _LEAST_VIEW:
        pieces[-1] += payload
    else:
        pieces.append(bytearray(payload))


def number_pieces(name: str, pieces: Iterable[memoryview | bytearray]) -> Iterator[Array]:
    """Weights or sizes, as views that are each at most one step long."""
    for piece in pieces:
        values = np.frombuffer(piece, KINDS[name])
        yield from (values[part] for part in parts(values.size))


def index_pieces(lists: Iterable[memoryview | bytearray]) -> Iterator[Array]:
    """The values of serialised IndexLists, packed or not, as views that are each at most one step long."""
    for serialised in lists:
        raw = memoryview(serialised)
        while len(raw) >= _UNPACKED.itemsize and raw[0] == _UNPACKED_TAG:
            records = np.frombuffer(raw, _UNPACKED, min(len(raw) // _UNPACKED.itemsize, STEP))
            if (records["tag"] != _UNPACKED_TAG).any():
                break
            yield records["value"]
            raw = raw[records.nbytes :]
        yield np.empty(0, np.int64)
        for field in fields(raw):
            if field.number != pb.IndexList.VALUES_FIELD_NUMBER or field.wire_type not in (FIXED64, DELIMITED):
                raise unknown_field(pb.IndexList.DESCRIPTOR, field.number)
            if len(field.payload) % 8:
                raise DecodeError
            values = np.frombuffer(field.payload, "<i8")
            yield from (values[part] for part in parts(values.size or 1))
