"""What the generators' saved states have in common."""

from __future__ import annotations

from tensorgen.values.errors import InvalidArgument


def bad_state(state: bytes) -> InvalidArgument:
    """The error for a generator's position that is not this profile's."""
    return InvalidArgument.about("generator.position", state, "a state that a call in this profile returned")
