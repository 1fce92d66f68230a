"""Parses and formats selections, which are written as a NumPy index without the outer brackets."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError
from typing import Any, NamedTuple

from tensorgen_server.arguments.values import BRACKETS, whole

_DOUBLED = re.compile(r"\s*\[\s*\[.*\]\s*\]\s*")


class Typed(NamedTuple):
    """A parsed selection, whose meaning may depend on the tensor's rank."""

    key: Any
    may_be_rows: bool = False
    """Whether the text is only numbers in brackets, which could be one index for each axis or a list of rows."""

    def key_for(self, rank: int) -> Any:
        """Returns the NumPy index for a tensor with this many axes, or raises InvalidArgument if it is ambiguous."""
        from tensorgen import InvalidArgument  # imported late, to keep `--help` fast

        if not self.may_be_rows:
            return self.key
        if len(self.key) > rank:
            return list(self.key)
        numbers = as_text(self.key)
        raise InvalidArgument(
            f"--select [{numbers}] is ambiguous for this shape: write --select {numbers} for tensor[{numbers}], "
            f"or --select [[{numbers}]] for a list of rows",
            field="select",
        )


def read(text: str) -> Typed:
    """Parses `5`, `10:20`, `..., ::-1`, or a list of rows such as `[1,5,9]` or `[[1,5]]`."""
    axes = tuple(_axis(part.strip()) for part in text.strip(BRACKETS).removesuffix(",").split(","))
    are_numbers = all(isinstance(axis, int) for axis in axes)
    if are_numbers and _DOUBLED.fullmatch(text):
        return Typed(list(axes))
    return Typed(axes, are_numbers and text.lstrip().startswith("["))


def _axis(text: str) -> Any:
    if text == "...":
        return ...
    if ":" not in text:
        return whole(text)
    if text.count(":") > 2:
        raise ArgumentTypeError(f"{text!r} is not START:STOP:STEP")
    return slice(*(whole(part) if part.strip() else None for part in text.split(":")))


def as_text(key: Any) -> str:
    """Formats a NumPy index as text that `read` parses unambiguously."""
    if isinstance(key, list):
        return f"[[{as_text(tuple(key))}]]"
    if isinstance(key, tuple):
        return ",".join(map(as_text, key))
    if isinstance(key, slice):
        return ":".join("" if part is None else str(part) for part in (key.start, key.stop, key.step))
    return "..." if key is ... else str(key)
