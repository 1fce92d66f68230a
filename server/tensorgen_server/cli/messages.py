"""Errors and warnings."""

from __future__ import annotations

import sys


def say(message: str) -> None:
    """One line on standard error. What a terminal would obey is escaped."""
    line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in " ".join(message.split()))
    print("tensorgen:", line, file=sys.stderr)
