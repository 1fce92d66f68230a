"""The argument types of kernels. Arrays are contiguous, and each annotation carries its type in Numba's notation."""

from __future__ import annotations

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = Annotated[NDArray[np.uint8], "uint8[::1]"]
Words: TypeAlias = Annotated[NDArray[np.uint32], "uint32[::1]"]
LongWords: TypeAlias = Annotated[NDArray[np.uint64], "uint64[::1]"]
Integers: TypeAlias = Annotated[NDArray[np.int64], "int64[::1]"]
Doubles: TypeAlias = Annotated[NDArray[np.float64], "float64[::1]"]
ReadOnlyDoubles: TypeAlias = Annotated[NDArray[np.float64], "Array(float64, 1, 'C', readonly=True)"]
Table: TypeAlias = Annotated[NDArray[np.int64], "int64[:, ::1]"]


def signed(value: int) -> int:
    """Returns the low 64 bits as a signed integer.

    Unsigned arguments are passed to kernels in this form, so that Numba always sees the same type.
    """
    return (value + 2**63) % 2**64 - 2**63
