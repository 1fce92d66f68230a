"""Compares the versions of libraries that the caller has imported."""

from __future__ import annotations

import re
import sys
from typing import TypeAlias

Version: TypeAlias = tuple[int, ...]


def version_of(package: str) -> Version:
    """Returns the release numbers of an imported package: (2, 13, 0) for `2.13.0+cpu`."""
    return tuple(map(int, re.findall(r"\d+", sys.modules[package].__version__)[:3]))


def as_text(version: Version) -> str:
    """Returns the version with dots."""
    return ".".join(map(str, version))
