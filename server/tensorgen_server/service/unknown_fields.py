"""Refuses a field that this server does not know, which protobuf would pass over."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from tensorgen.values.errors import Unsupported


def unknown_field(descriptor: Any, number: int) -> Unsupported:
    """The error for a field that this server would otherwise ignore, and so answer with another tensor."""
    problem = f"{descriptor.name} has field {number}, which this server does not know: is it older than the client?"
    return Unsupported(problem, field="request")


def parse(kind: Any, raw: bytes) -> Any:
    """A message of this kind, all of whose fields are known."""
    message = kind.FromString(raw)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        raise unknown_field(*_first_unknown(kind.FromString(raw)))
    return message


def _first_unknown(message: Any) -> tuple[Any, int]:
    """The type of a message that has an unknown field, at or inside this one, and the field's number."""
    while not (unknown := UnknownFieldSet(message)):
        members = (
            member
            for field, value in message.ListFields()
            if field.message_type
            for member in (value if isinstance(value, Sequence) else (value,))
        )
        message = next(member for member in members if _has_unknown(member))
    return message.DESCRIPTOR, unknown[0].field_number


def _has_unknown(message: Any) -> bool:
    copy = type(message).FromString(message.SerializeToString())
    copy.DiscardUnknownFields()
    return bool(copy.ByteSize() != message.ByteSize())
