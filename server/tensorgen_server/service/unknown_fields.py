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
        raise unknown_field(*_first_unknown(kind.FromString(raw), message))
    return message


def _first_unknown(message: Any, cleaned: Any) -> tuple[Any, int]:
    """The type of a message that has an unknown field, at or inside this one, and the field's number."""
    while not (unknown := UnknownFieldSet(message)):
        pairs = zip(_members(message), _members(cleaned), strict=True)
        message, cleaned = next(pair for pair in pairs if pair[0].ByteSize() != pair[1].ByteSize())
    return message.DESCRIPTOR, unknown[0].field_number


def _members(message: Any) -> list[Any]:
    values = [value for field, value in message.ListFields() if field.message_type]
    return [member for value in values for member in (value if isinstance(value, Sequence) else (value,))]
