"""What the operations' references share: Philox4x32-10, the words of each element, and the overlay.

A reference maps flat indices to elements in plain NumPy. It is written to be read, and to be the oracle that the tuned
kernels are compared with, so the two share only constants.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensorgen.values.arguments import Array
from tensorgen.values.dtypes import DType
from tensorgen_server.bits.philox import INCREMENTS, MULTIPLIERS, ROUNDS
from tensorgen_server.operations.common.constants import Overlay
from tensorgen_server.operations.common.keys import Key

U64: TypeAlias = NDArray[Any]
"""An array of uint64. NumPy's own types take its product with a Python integer for signed."""

LOW = 0xFFFFFFFF


def unsigned(value: int) -> np.uint64:
    """The low 64 bits."""
    return np.uint64(value % 2**64)


def philox(counter: Sequence[U64], key: Sequence[int]) -> U64:
    """Four rows of 32-bit words, from four such rows and two key words."""
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(ROUNDS):
        p, q = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ b ^ k0, q & LOW, (p >> 32) ^ d ^ k1, p & LOW
        k0, k1 = (k0 + INCREMENTS[0]) & LOW, (k1 + INCREMENTS[1]) & LOW
    return np.stack((a, b, c, d))


def words(key: Key, indices: U64, each: int) -> list[U64]:
    """Words `each * i` to `each * i + each - 1` of the stream, for every index i."""
    block, place = np.divmod(indices, 4 // each)
    output = philox((block & LOW, block >> 32, np.full_like(block, key[2]), np.full_like(block, key[3])), key[:2])
    return [output[place.astype(np.intp) * each + word, np.arange(indices.size)] for word in range(each)]


def double_words(key: Key, indices: U64, each: int = 1) -> list[U64]:
    """Pairs of words as 64-bit numbers, the first word lowest."""
    halves = words(key, indices, 2 * each)
    return [low | (high << 32) for low, high in zip(halves[::2], halves[1::2], strict=True)]


def multiply_high(left: U64, right: Any) -> U64:
    """The upper 64 bits of a 128-bit product."""
    left_high, left_low = np.divmod(left, np.uint64(2**32))
    right_high, right_low = np.divmod(right, np.uint64(2**32))
    middle = left_high * right_low + ((left_low * right_low) >> 32)
    other_middle = left_low * right_high + (middle & LOW)
    product: U64 = left_high * right_high + (middle >> 32) + (other_middle >> 32)
    return product


def from_patterns(patterns: Array, dtype: DType) -> Array:
    """Elements from their bits."""
    return patterns.astype(f"u{dtype.itemsize}").view(dtype.dtype)


def overlay(indices: U64, diagonal: Overlay, out: Array) -> None:
    """Sets the elements that lie on a diagonal."""
    hit = (indices % np.uint64(diagonal.stride) == 0) & (indices <= np.uint64(diagonal.last))
    out.view(f"u{out.itemsize}")[hit] = unsigned(diagonal.pattern)
