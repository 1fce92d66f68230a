"""The types with which a framework's profile declares what it supports."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tensorgen.values.dtypes import INTEGERS, DType
from tensorgen_server.interface import Cursor, Job
from tensorgen_server.operations.declaration import Option

ALL_INTEGERS = *INTEGERS, DType.UINT16, DType.UINT32
"""Every integer dtype, including the two that `INTEGERS` leaves out."""


@dataclass(frozen=True)
class Operation:
    """One operation of a framework's profile."""

    open: Callable[[Any, Job], Cursor]
    """Checks the recipe, and returns the host's cursor for the job. The recipe is passed separately for its type."""
    dtypes: tuple[DType, ...]
    options: tuple[Option, ...] = ()


@dataclass(frozen=True)
class Framework:
    """A profile that reproduces a framework. docs/reproducibility.md repeats this, and a test compares the two."""

    version: str
    operations: Mapping[str, Operation]
    quirks: str
