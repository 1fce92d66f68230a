"""Checks the saved states of generators and samplers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tensorgen.values.errors import InvalidArgument


def check_state(state: object, kind: str, version: int, keys: Iterable[str]) -> Mapping[str, Any]:
    """Returns the state, after checking its kind and version and that it has these keys."""
    if not isinstance(state, Mapping) or state.get("kind") != kind:
        raise InvalidArgument.about("state", state, f"the state_dict() of a {kind}")
    if state.get("version") != version:
        raise InvalidArgument.about("state.version", state.get("version"), f"{version}; is this SDK too old for it?")
    for key in keys:
        if key not in state:
            raise InvalidArgument.about("state", sorted(map(str, state)), f"the key {key!r}")
    return state


def check_agrees(state: Mapping[str, Any], own: Mapping[str, Any], owner: str) -> None:
    """Raises if the state differs in any of these values from the generator or sampler that is loading it."""
    for key, value in own.items():
        if state[key] != value:
            raise InvalidArgument.about(f"state.{key}", state[key], f"{value}, as this {owner} has")


def read_decimal(state: Mapping[str, Any], key: str) -> int:
    """Returns a 64-bit number from a state. It is saved as a string, since many JSON readers round to doubles."""
    text = state[key]
    if not (isinstance(text, str) and text.isdecimal() and len(text) <= 20):
        raise InvalidArgument.about(f"state.{key}", text, "a string of decimal digits")
    return int(text)
