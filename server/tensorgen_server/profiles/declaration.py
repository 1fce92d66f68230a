"""How a profile says what it has."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tensorgen.values.dtypes import DType
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.declaration import Option


@dataclass(frozen=True)
class Operation:
    """One operation of a framework's profile."""

    open: Callable[[Any, Job], Cursor]
    """Checks the recipe, given again with its own type, and returns the host's cursor for the job."""
    dtypes: tuple[DType, ...]
    options: tuple[Option, ...] = ()


@dataclass(frozen=True)
class Framework:
    """A profile that reproduces a framework. docs/reproducibility.md repeats this, and a test compares the two."""

    version: str
    operations: Mapping[str, Operation]
    quirks: str
