"""What our own devices say that they compute."""

from __future__ import annotations

from collections.abc import Iterable

from tensorgen.values.dtypes import DType
from tensorgen.values.profiles import Profile
from tensorgen_server.interface import Kernels
from tensorgen_server.operations.declaration import NativeOperation


def native_kernels(operations: Iterable[NativeOperation]) -> Kernels:
    """The `kernels` of a device that computes these operations."""
    return {(operation.name, Profile.NATIVE): tuple(map(DType, operation.dtypes)) for operation in operations}
