"""Refuses a field that this server does not know, since ignoring it would answer with another tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from tensorgen.values.errors import Unsupported


def parse(kind: Any, raw: bytes) -> Any:
    """Parses a message of this kind, and checks that all its fields are known."""
    message = kind.FromString(raw)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        owner, number = _first_unknown(kind.FromString(raw), message)
        problem = f"{owner.name} has field {number}, which this server does not know: is it older than the client?"
        raise Unsupported(problem, field="request")
    return message


def _first_unknown(message: Any, cleaned: Any) -> tuple[Any, int]:
    """Returns the type of a message that has an unknown field, at or inside this one, and the field's number."""
    while not (unknown := UnknownFieldSet(message)):
        pairs = zip(_members(message), _members(cleaned), strict=True)
        message, cleaned = next(pair for pair in pairs if pair[0].ByteSize() != pair[1].ByteSize())
    return message.DESCRIPTOR, unknown[0].field_number


def _members(message: Any) -> list[Any]:
    values = [value for field, value in message.ListFields() if field.message_type]
    return [member for value in values for member in (value if isinstance(value, Sequence) else (value,))]
