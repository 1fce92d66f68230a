"""Helpers for the messages that commands print."""

from __future__ import annotations

import sys


def say(message: str) -> None:
    """Prints one line to standard error, with control characters escaped."""
    line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in " ".join(message.split()))
    print("tensorgen:", line, file=sys.stderr)


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as `1 tensor` or `1,000 tensors`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
