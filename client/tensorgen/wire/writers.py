"""Writes a message's fields as bytes, to be joined. That is quicker than to build a small message with protobuf.

The numbers and types come from the generated descriptors.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, MutableSequence, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from google.protobuf.descriptor import FieldDescriptor

_Writer: TypeAlias = Callable[[Any], bytes]

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
"""The wire types."""

_BITS = 2**64 - 1
_BYTES = [bytes([value]) for value in range(256)]
_CONTINUED = [int.from_bytes(b"\x80" * (length - 1), "little") for length in range(11)]
"""By a varint's length, the bits that say that another byte follows."""


def varint(value: int) -> bytes:
    """A number from 0 to 2**64 - 1, as protobuf writes it."""
    if value < 0x80:
        return _BYTES[value]
    if value < 0x4000:
        return _BYTES[(value & 0x7F) | 0x80] + _BYTES[value >> 7]
    if value >> 28:  # as most seeds are. To open gaps after every 28, 14 and 7 bits takes half the time of the loop.
        spread = (value & 0xFFFFFFF) | ((value & 0xFFFFFFF0000000) << 4) | ((value >> 56) << 64)
        spread += (spread & 0xFFFC0000FFFC000) * 3
        spread += spread & 0x3F803F803F803F803F80
        length = (value.bit_length() + 6) // 7
        return (spread | _CONTINUED[length]).to_bytes(length, "little")
    groups = b""
    while value > 0x7F:
        groups += _BYTES[(value & 0x7F) | 0x80]
        value >>= 7
    return groups + _BYTES[value]


def varints(values: Sequence[int]) -> bytes:
    """Packed numbers, none of them negative."""
    return bytes(values) if len(values) > 1 and max(values) < 0x80 else b"".join(map(varint, values))


def length_delimited(tag: int, payload: bytes) -> bytes:
    """A protobuf field that holds bytes, a message or packed numbers."""
    length = len(payload)
    if length | tag < 0x80:
        return _BYTES[tag] + _BYTES[length] + payload
    return varint(tag) + varint(length) + payload


def _whole(field: Any) -> _Writer:
    tag, keeps_zero = varint(field.number << 3 | VARINT), field.has_presence
    return lambda value: tag + varint(value & _BITS) if value or keeps_zero else b""


def _fixed(code: str, wire_type: int, field: Any) -> _Writer:
    tag = varint(field.number << 3 | wire_type)
    return functools.partial(struct.Struct(f"<{len(tag)}s{code}").pack, tag)


def _bytes(field: Any) -> _Writer:
    return functools.partial(length_delimited, field.number << 3 | DELIMITED)


def _text(field: Any) -> _Writer:
    write = _bytes(field)
    return lambda text: write(text.encode())


def _wholes(field: Any) -> _Writer:
    write = _bytes(field)
    return lambda values: write(varints(values))


_SINGLE: dict[int, Callable[[Any], _Writer]] = {
    FieldDescriptor.TYPE_DOUBLE: functools.partial(_fixed, "d", FIXED64),
    FieldDescriptor.TYPE_FIXED32: functools.partial(_fixed, "I", FIXED32),
    FieldDescriptor.TYPE_STRING: _text,
    FieldDescriptor.TYPE_BYTES: _bytes,
    FieldDescriptor.TYPE_MESSAGE: _bytes,
    FieldDescriptor.TYPE_BOOL: _whole,
    FieldDescriptor.TYPE_ENUM: _whole,
    FieldDescriptor.TYPE_INT32: _whole,
    FieldDescriptor.TYPE_INT64: _whole,
    FieldDescriptor.TYPE_UINT32: _whole,
    FieldDescriptor.TYPE_UINT64: _whole,
}
_REPEATED: dict[int, Callable[[Any], _Writer]] = {
    FieldDescriptor.TYPE_INT64: _wholes,
    FieldDescriptor.TYPE_DOUBLE: _bytes,
    FieldDescriptor.TYPE_FIXED64: _bytes,
    FieldDescriptor.TYPE_SFIXED64: _bytes,
    FieldDescriptor.TYPE_MESSAGE: _bytes,
}


class Writers:
    """For each field of a message class, an attribute: the function from its value to its bytes.

    A message is given serialised, one at a time. A list of 8-byte numbers is given as its bytes, and one of other
    integers must have none that is negative.
    """

    def __init__(self, kind: Any) -> None:
        empty = kind()
        self.named: dict[str, _Writer] = {}
        for field in kind.DESCRIPTOR.fields:
            # No attribute of a descriptor tells this in both protobuf 4 and 7.
            is_repeated = isinstance(getattr(empty, field.name), MutableSequence)
            self.named[field.name] = (_REPEATED if is_repeated else _SINGLE)[field.type](field)
        vars(self).update(self.named)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> _Writer: ...
